// Package probes finds out whether the pods that mount a Certificate's Secret really serve its present certificate.
//
// It takes every address from a Pod (pod.go), shakes hands when that is due (survey.go), judges what each pod has shown (judge.go),
// and reports that in the condition Served, in a metric, and to the rollouts controller (report.go).
package probes

import (
	"context"
	"crypto/x509"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/daemon/metrics"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/pods"
	"github.com/certlet/certlet/internal/served"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
	"github.com/certlet/certlet/pkg/rbac"
)

// defaultDelay is more than the 90 seconds that a kubelet with default settings can take to update a mounted Secret.
const defaultDelay = 2 * time.Minute

// Descriptor describes the probes controller.
func Descriptor() builtin.Descriptor {
	var delay time.Duration
	return builtin.Descriptor{
		Name:  served.Controller,
		OptIn: true,
		AddFlags: func(flags *pflag.FlagSet) {
			flags.DurationVar(&delay, "probe-delay", defaultDelay,
				"How long to wait after a renewal before checking that pods serve the new certificate.")
		},
		Needs: func(instance controllers.Instance) (rbac.Grant, error) {
			if delay < time.Second || delay > time.Hour {
				return rbac.Grant{}, errors.New("--probe-delay must be from 1s to 1h")
			}
			return objects.ReaderGrant(instance,
				rbac.Rule("secrets", "list", "watch"), rbac.Rule("pods", "list", "watch"), rbac.Rule("services", "list", "watch")), nil
		},
		Uses: builtin.Objects | builtin.Secrets,
		New:  func(env builtin.Env) (controllers.Controller, error) { return build(env, delay), nil },
	}
}

type controller struct {
	env      builtin.Env
	delay    time.Duration
	usersOf  func(ctx context.Context, secret string) []*pod
	services pods.Services

	mu sync.Mutex
	// surveys and expiries are by the name of the Secret. Only the sync of that name uses a survey.
	surveys  map[string]*survey
	expiries map[string]expiry
}

// expiry is the soonest that the pods of a Certificate serve.
type expiry struct {
	certificate string
	at          time.Time
}

func build(env builtin.Env, delay time.Duration) controllers.Controller {
	cache := informers.Converted(env.Informers, informers.Resource{Group: env.Client.CoreV1().RESTClient(), Name: "pods"}, newPod)
	secretsOf := func(p *pod) []string { return p.secrets }
	c := &controller{
		env:      env,
		delay:    delay,
		usersOf:  cache.Index("certlet.io/secrets", secretsOf),
		services: pods.NewServices(env.Env),
		surveys:  map[string]*survey{},
		expiries: map[string]expiry{},
	}
	env.Metrics.ServedExpiry.Track(c.series)
	loop := controllers.Loop{Name: served.Controller, Sources: []informers.Source{cache.Keys(secretsOf)}, Sync: c.sync}
	return controllers.Controller{Loops: []controllers.Loop{loop}}
}

// sync takes the name of a Secret that some pod uses.
func (c *controller) sync(ctx context.Context, name string) error {
	users := c.usersOf(ctx, name)
	secret := c.env.Secrets.Own().Get(ctx, name)
	certificate, leaf := certificateIn(secret)
	if len(users) == 0 || leaf == nil || !c.stillWrites(ctx, certificate, name) {
		c.forget(name)
		return nil
	}
	slices.SortFunc(users, func(a, b *pod) int { return strings.Compare(a.Name, b.Name) })

	s := c.surveyOf(name, certificate)
	s.follow(leaf, c.env.Clock.Now(), c.delay)
	var targets []target
	for _, p := range users {
		t := target{pod: p}
		if isForServers(leaf) {
			t.endpoints = c.endpointsOf(ctx, p)
			t.others = c.otherLeaves(ctx, p, name)
		}
		targets = append(targets, t)
	}

	s.shakeHands(ctx, c.env, targets)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	controllers.WakeAt(ctx, s.nextHandshake(targets, c.env.Clock.Now()))
	c.report(secret, s, targets)
	return nil
}

// certificateIn returns the Certificate that writes a Secret, and its present certificate. That is nil if there is none.
func certificateIn(secret *corev1.Secret) (objects.ID, *x509.Certificate) {
	if secret == nil {
		return objects.ID{}, nil
	}
	writer := storage.Owners(secret)[corev1.TLSCertKey]
	chain, err := pki.ParseCertificates(secret.Data[corev1.TLSCertKey])
	if writer.Kind != objects.Certificate || err != nil {
		return objects.ID{}, nil
	}
	return writer, chain[0]
}

// stillWrites reports whether a Certificate exists, and has not moved on to another Secret.
func (c *controller) stillWrites(ctx context.Context, id objects.ID, secret string) bool {
	return c.env.Objects.Get(ctx, id).IsCertificateFor(secret)
}

// otherLeaves returns the certificates in a pod's other Secrets.
func (c *controller) otherLeaves(ctx context.Context, p *pod, except string) []*x509.Certificate {
	var others []*x509.Certificate
	for _, name := range p.secrets {
		if name == except {
			continue
		}
		if _, leaf := certificateIn(c.env.Secrets.Own().Get(ctx, name)); leaf != nil {
			others = append(others, leaf)
		}
	}
	return others
}

func (c *controller) surveyOf(secret string, certificate objects.ID) *survey {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.surveys[secret]
	if s == nil {
		s = &survey{certificate: certificate, sightings: map[endpoint]sighting{}}
		c.surveys[secret] = s
	}
	if s.certificate != certificate {
		c.env.Objects.RemoveRemark(s.certificate, objects.Served)
		s.certificate = certificate
	}
	return s
}

func (c *controller) forget(secret string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	gone := c.surveys[secret]
	if gone == nil {
		return
	}
	delete(c.surveys, secret)
	delete(c.expiries, secret)
	c.env.Served.Set(secret, nil, nil)
	c.env.Objects.RemoveRemark(gone.certificate, objects.Served)
}

func (c *controller) series() []metrics.Time {
	// A replica that has resigned does not follow changes, so its table may be out of date.
	if c.env.MayWrite() != nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// For a moment, a Certificate that has moved can have an entry for each of two Secrets.
	soonest := map[string]time.Time{}
	for _, e := range c.expiries {
		soonest[e.certificate] = dates.Earliest(soonest[e.certificate], e.at)
	}
	var all []metrics.Time
	for certificate, at := range soonest {
		all = append(all, metrics.Time{Labels: []string{string(objects.Certificate), certificate}, At: at})
	}
	return all
}
