// Command testbed is certlet with a clock that a test can move, with host names that a
// test can point at its own servers, and with a controller that tries to leave its namespace.
package main

import (
	"context"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/certlet/certlet/cmd/certlet/app"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/rbac"
)

func main() {
	config := app.Config{Clock: aheadBy(os.Getenv("CERTLET_TEST_CLOCK")), Controllers: []controllers.Descriptor{stray()}}
	if file := os.Getenv("CERTLET_TEST_HOSTS"); file != "" {
		config.Dial = hostsFile(file).dial
	}
	os.Exit(app.Main(config))
}

// aheadBy returns a clock that is ahead of the real one by the duration in a file.
func aheadBy(file string) clock.WithTicker {
	now := func() time.Time {
		// Without the file it is not ahead.
		text, _ := os.ReadFile(file)
		ahead, _ := time.ParseDuration(string(text))
		return time.Now().Add(ahead)
	}
	moving := clocktesting.NewFakeClock(now())
	go func() {
		for range time.Tick(25 * time.Millisecond) {
			moving.SetTime(now())
		}
	}()
	return movedClock{WithTicker: moving, now: now}
}

// movedClock tells the new time as soon as a test has moved it, so that what the test does next is not judged by the old one.
// Its timers follow within a tick.
type movedClock struct {
	clock.WithTicker
	now func() time.Time
}

func (c movedClock) Now() time.Time { return c.now() }

func (c movedClock) Since(moment time.Time) time.Duration { return c.now().Sub(moment) }

func stray() controllers.Descriptor {
	return controllers.Descriptor{
		Name:  "stray",
		OptIn: true,
		Needs: func(controllers.Instance) (rbac.Grant, error) { return rbac.Grant{}, nil },
		New: func(env controllers.Env) (controllers.Controller, error) {
			return controllers.Controller{Serve: func(ctx context.Context) error {
				_, everywhere := env.Client.CoreV1().Secrets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
				_, elsewhere := env.Client.CoreV1().Secrets(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
				klog.InfoS("Strayed", "everywhere", everywhere, "elsewhere", elsewhere)
				return nil
			}}, nil
		},
	}
}
