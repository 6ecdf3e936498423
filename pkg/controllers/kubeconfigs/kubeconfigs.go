// Package kubeconfigs hands out credentials that are known to work.
//
// A sync brings the account and its bindings in line (access.go), takes the stored
// credential or a new one (credential.go), has that prove itself (prove.go), and
// only then writes it (secret.go).
package kubeconfigs

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/authority"
	"github.com/certlet/certlet/internal/metrics"
	"github.com/certlet/certlet/internal/objects"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
)

// certlet cannot watch ClusterRoles, nor which CAs the API server trusts, so it looks again.
const (
	recheckFailing = 30 * time.Second
	recheckWorking = 5 * time.Minute
)

type controller struct {
	access
	env       controllers.Env
	limits    grantable
	objects   *objects.Store
	directory *authority.Directory
	secrets   *informers.Store[*corev1.Secret]
	secretsOf func(ctx context.Context, kubeconfig string) []*corev1.Secret
}

func build(env controllers.Env, limits grantable) controllers.Controller {
	store := objects.NewStore(env)
	c := &controller{
		access:    newAccess(env),
		env:       env,
		limits:    limits,
		objects:   store,
		directory: authority.NewDirectory(env, store),
		secrets:   env.Informers.Secrets(),
	}
	c.secretsOf = c.secrets.Own().Index("kubeconfig", writtenFor)
	loop := store.Loop(objects.Handler{Kind: objects.Kubeconfig, Sync: c.sync, Gone: c.gone}, append(c.sources(), c.secrets.Own().Keys(writtenFor))...)
	return controllers.Controller{Loops: []controllers.Loop{loop}}
}

func (c *controller) gone(ctx context.Context, name string) error {
	return cmp.Or(c.revoke(ctx, name), c.dropSecrets(ctx, name, ""))
}

func (c *controller) sync(ctx context.Context, obj *objects.Object, report *objects.Report) error {
	secret, err := c.secrets.Get(ctx, obj.Kubeconfig.SecretName)
	if err != nil {
		return err
	}
	// Rights that are no longer wanted go, even if the rest is refused.
	roles, notGrantable := c.limits.allowed(obj.Kubeconfig)
	refusal := cmp.Or(notGrantable, c.mayWrite(ctx, obj, secret))
	if err := c.withdraw(ctx, obj, roles); err != nil || refusal != nil {
		return cmp.Or(err, refusal)
	}

	err = c.provide(ctx, obj, secret, report)
	if problem := controllers.AsProblem(err); problem != nil {
		controllers.WakeAt(ctx, c.env.Clock.Now().Add(recheckFailing))
	}
	return err
}

func (c *controller) provide(ctx context.Context, obj *objects.Object, secret *corev1.Secret, report *objects.Report) error {
	who, err := c.grant(ctx, obj)
	if err != nil {
		return err
	}
	stored, now := readCredential(secret, who), c.env.Clock.Now()
	works := errNoCredential
	if stored != nil && now.Before(stored.Expires) {
		works = c.prove(ctx, obj, stored, who)
	}
	if works == nil && now.Before(stored.renewal()) && c.current(ctx, obj, stored) {
		return c.publish(ctx, obj, secret, stored, report)
	}

	next, err := c.mint(ctx, obj, who)
	if err == nil {
		err = c.prove(ctx, obj, next, who)
	}
	if err != nil && works == nil {
		return cmp.Or(c.publish(ctx, obj, secret, stored, report), err)
	} else if err != nil {
		return err
	}
	if err := c.publish(ctx, obj, secret, next, report); err != nil {
		return err
	}
	metrics.Issued.WithLabelValues(string(obj.ID.Kind), next.issuer).Inc()
	report.Did(ctx, "Issued", fmt.Sprintf("wrote a credential for %s into Secret %s, valid until %s", who.username, obj.Kubeconfig.SecretName, pki.Date(next.Expires)))
	return nil
}

// publish writes a credential that has proved itself, and reports it Ready.
func (c *controller) publish(ctx context.Context, obj *objects.Object, secret *corev1.Secret, cred *credential, report *objects.Report) error {
	if err := c.write(ctx, obj, secret, cred); err != nil {
		return err
	}
	if err := c.dropSecrets(ctx, obj.ID.Name, obj.Kubeconfig.SecretName); err != nil {
		return err
	}
	now := c.env.Clock.Now()
	if now.Before(cred.renewal()) {
		controllers.WakeAt(ctx, cred.renewal())
	}
	controllers.WakeAt(ctx, pki.Earliest(cred.Expires, now.Add(recheckWorking)))
	message := fmt.Sprintf("the credential in Secret %s has proved who it is and its rights, and is valid until %s", obj.Kubeconfig.SecretName, pki.Date(cred.Expires))
	if server := obj.Kubeconfig.Server; server != "" {
		message += "; the server " + server + " is unverified, since certlet sends no credential to an address that a spec names"
	}
	report.Dates(cred.Expires, cred.renewal())
	report.Ready("Ready", message)
	return nil
}
