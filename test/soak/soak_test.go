// Package soak runs three replicas under a steady load and seeded faults, while
// an independent watcher checks every version of every Secret.
package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/objects"
	"github.com/certlet/certlet/test/pebble"
	"github.com/certlet/certlet/test/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

const lease = 3 * time.Second

// campaign is one run.
type campaign struct {
	team     *rig.Team
	internet *rig.Internet
	instance *rig.Instance
	proxy    *proxy
	watcher  *watcher
	replicas [3]*rig.Replica
	// acmeNames are all that have been asked for.
	acmeNames []string
}

func setting(name, usual string) uint64 {
	return rig.Must(strconv.ParseUint(cmp.Or(os.Getenv("CERTLET_SOAK_"+name), usual), 10, 64))
}

func TestSoak(t *testing.T) {
	count, seed := int(setting("FAULTS", "30")), setting("SEED", "1")
	c := &campaign{team: rig.New(t), proxy: new(proxy)}
	if c.team.Binary, c.team.Refusals = rig.Testbed, true; setting("RACE", "0") == 1 {
		c.team.Binary = rig.Build("test/testbed", "-race")
	}
	c.internet = c.team.Internet(pebble.Config{})
	c.instance = c.team.Install(append(c.internet.Flags, fmt.Sprint("--leader-elect-lease-duration=", lease), "--leader-elect-renew-deadline=2s", "--leader-elect-retry-period=200ms")...)
	c.instance.Intercept(c.proxy.intercept)
	c.watcher = watchSecrets(c.team)
	c.internet.Issuer("public", c.internet.RFC2136)
	c.team.Put("steady.certificate", "secretName: steady\ndnsNames: [steady.test]\nprivateKey: {algorithm: ECDSA}")
	for i := range c.replicas {
		c.replicas[i] = c.instance.Start()
	}
	c.team.Ready("steady.certificate", "public.issuer")
	goroutines := c.leader().Metric("go_goroutines")

	var loading sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer loading.Wait()
	defer stop()
	loading.Go(func() { c.load(ctx, rand.New(rand.NewPCG(seed, 1))) })
	done := c.injectFaults(count, rand.New(rand.NewPCG(seed, 2)))
	stop()
	loading.Wait()

	c.converge()
	c.team.Eventually(func() error {
		// Connections that are kept for reuse have some.
		if now := c.leader().Metric("go_goroutines"); now > goroutines+20 || now == 0 {
			return fmt.Errorf("the leader has %.0f goroutines, and began with %.0f", now, goroutines)
		}
		return nil
	})
	t.Logf("seed %d, faults %v; %s; ACME orders: %d", seed, done, c.watcher.finish(), c.internet.Orders())
}

// revive does what a kubelet would for replicas that have exited.
func (c *campaign) revive() {
	for i, replica := range c.replicas {
		select {
		case <-replica.Done():
			c.replicas[i] = c.instance.Launch()
		default:
		}
	}
}

func (c *campaign) leader() (leader *rig.Replica) {
	c.team.Eventually(func() error {
		c.revive()
		for _, leader = range c.replicas {
			if leader.Leads() {
				return nil
			}
		}
		return errors.New("no replica leads")
	})
	return leader
}

func (c *campaign) converge() {
	c.proxy.disturb(nil, 0)
	moved := time.Now()
	c.team.Eventually(func() error {
		if c.revive(); time.Since(moved) > 2*time.Second {
			// Back-offs that the faults have earned would take minutes.
			c.team.Advance(20 * time.Minute)
			moved = time.Now()
		}
		list, err := c.team.Client.CoreV1().ConfigMaps(c.team.Namespace).List(c.team.Context(), metav1.ListOptions{LabelSelector: "certlet.io/kind"})
		for _, cm := range list.Items {
			if obj := objects.FromConfigMap(&cm); !obj.IsReady() || obj.Status().Condition(objects.Issuing) != nil {
				return fmt.Errorf("%s: %+v", cm.Name, obj.Status())
			}
		}
		return cmp.Or(err, c.leftovers())
	})
	c.internet.AwaitSwept(c.acmeNames...)
	c.instance.Quiet(func() { time.Sleep(lease) })
}

func (c *campaign) leftovers() error {
	list, err := c.team.Client.CoreV1().Secrets(c.team.Namespace).List(c.team.Context(), metav1.ListOptions{})
	for _, secret := range list.Items {
		if strings.HasPrefix(secret.Name, "certlet-order.") || strings.HasPrefix(secret.Name, "certlet-challenge.") || strings.HasPrefix(secret.Name, "certlet-ca-") {
			return fmt.Errorf("%s is left: %s", secret.Name, secret.Data["state.json"])
		}
	}
	return err
}
