// Package challenges presents ACME challenges, checks that they can be seen, and
// cleans them up. It never talks to a CA, and never reads an account key.
package challenges

import (
	"context"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/daemon/workloop"
	"github.com/certlet/certlet/internal/issuer/acme"
	"github.com/certlet/certlet/internal/issuer/acme/dns01"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
)

// solver is one way to put an answer where the CA will look. Its methods are idempotent.
type solver interface {
	present(context.Context) error
	check(context.Context) error
	// propagationDelay is how long after check has passed the answer may still be missing elsewhere.
	propagationDelay() time.Duration
	cleanUp(context.Context) error
}

type controller struct {
	*options
	env       builtin.Env
	secrets   *storage.Secrets
	ordersFor func(ctx context.Context, challenge string) []*corev1.Secret
	withToken func(ctx context.Context, token string) []*corev1.Secret
	inDomain  func(ctx context.Context, domain string) []*corev1.Secret

	resolver  dns01.Resolver
	selfCheck *http.Client
	// providers is the part of a DNS provider's Env that is the same for every challenge.
	providers dns01.Env
}

func build(env builtin.Env, o *options) controllers.Controller {
	dial := env.Network.Dial
	c := &controller{
		options:   o,
		env:       env,
		secrets:   env.Secrets,
		resolver:  dns01.Resolver{Dial: dial, Nameservers: o.dnsNameservers, RecursiveOnly: o.recursiveOnly},
		selfCheck: newSelfCheckClient(dial, o.httpNameservers),
	}
	c.providers = c.newProviderEnv()

	c.ordersFor = c.secrets.Own().Index(names.Prefix+"challenge", func(secret *corev1.Secret) []string {
		if order := storage.ReadOrder(secret); order != nil {
			return order.Challenges
		}
		return nil
	})
	by := func(index string, value func(*acme.Challenge) string) func(context.Context, string) []*corev1.Secret {
		return c.secrets.Own().Index(names.Prefix+index, func(secret *corev1.Secret) []string {
			if challenge := acme.ReadChallenge(secret); challenge != nil {
				return []string{value(challenge)}
			}
			return nil
		})
	}
	c.withToken = by("token", func(challenge *acme.Challenge) string { return challenge.Token })
	c.inDomain = by("domain", (*acme.Challenge).Domain)
	sources := []informers.Source{acme.Named(c.secrets.Own(), records.Challenge)}
	return controllers.Controller{
		Loops: []controllers.Loop{{Name: "challenges", Sources: sources, Sync: c.sync, Workers: workloop.ManyWorkers}},
		Serve: c.serve,
	}
}
