package certificates

import (
	"context"
	"crypto"
	"fmt"
	"maps"
	"net"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/daemon/workloop"
	"github.com/certlet/certlet/internal/issuer/acme"
	"github.com/certlet/certlet/internal/issuer/acme/protocol"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/pkg/controllers"
)

// order returns the result of the Certificate's ACME order, and begins one if there is none that fits.
func (c *controller) order(ctx context.Context, obj *objects.Object, s situation) (*pki.Pair, error) {
	wanted, err := s.orderRequest(obj)
	if err != nil {
		return nil, err
	}
	record, err := c.secrets.Get(ctx, acme.OrderName(obj.ID.Name))
	if err != nil {
		return nil, err
	}
	order := acme.ReadOrder(record)
	key := s.keyOf(record, order, wanted)
	switch {
	case key == nil:
		return nil, c.beginOrder(ctx, obj, s, record, wanted)
	case len(order.Chain) == 0:
		return nil, c.progress(ctx, record, order)
	}
	pair := &pki.Pair{Key: key, Cert: order.Chain[0].Certificate}
	for _, cert := range order.Chain[1:] {
		pair.Chain = append(pair.Chain, cert.Certificate)
	}
	return pair, nil
}

func (s situation) orderRequest(obj *objects.Object) (protocol.Request, error) {
	r, config := s.spec.Request(), s.signer.Spec.ACME
	wanted := protocol.Request{Issuer: s.signer.Name, Server: config.Server, Profile: config.Profile, Subject: r.Subject.String(), Labels: obj.SelectorLabels()}
	// Any other label may change with each deployment, which must not begin another order.
	maps.DeleteFunc(wanted.Labels, func(key, _ string) bool {
		return !slices.ContainsFunc(config.Solvers, func(s spec.Solver) bool { _, selects := s.Selector.MatchLabels[key]; return selects })
	})
	wanted.DNSNames, wanted.IPAddresses = r.Identifiers()
	if r.IsCA || len(r.URIs)+len(r.EmailAddresses)+len(r.OtherNames) > 0 || len(wanted.DNSNames)+len(wanted.IPAddresses) == 0 {
		return wanted, controllers.Problemf("CannotSign", "Issuer %s is an ACME CA, which signs dnsNames and ipAddresses only; remove isCA, uris, emailAddresses and otherNames, or use another Issuer", s.signer.Name)
	}
	if config.EnableDurationFeature {
		wanted.Lifetime = r.Lifetime
	}
	// RFC 9773 lets an order replace only a certificate with which it shares a name.
	if s.stored.Signer == s.signer.ID && (slices.ContainsFunc(s.stored.Cert.DNSNames, wanted.Names) ||
		slices.ContainsFunc(s.stored.Cert.IPAddresses, func(ip net.IP) bool { return wanted.Names(ip.String()) })) {
		wanted.Replaces = protocol.CertificateID(s.stored.Cert)
	}
	return wanted, nil
}

// keyOf returns the key of an order, or nil if the order is of no use.
func (s situation) keyOf(record *corev1.Secret, order *acme.Order, wanted protocol.Request) crypto.Signer {
	if order == nil {
		return nil
	}
	wanted.Replaces = order.Request.Replaces
	key, err := pki.ParseKey(record.Data[names.PendingKey])
	if err != nil || acme.Hash(order.Request) != acme.Hash(wanted) || pki.TypeOf(key.Public()) != s.spec.Request().Key {
		return nil
	}
	if len(order.Chain) > 0 {
		leaf := order.Chain[0].Certificate
		if leaf == nil || !pki.SameKey(key.Public(), leaf.PublicKey) || !s.now.Before(leaf.NotAfter) || s.stored.Pair != nil && leaf.Equal(s.stored.Cert) {
			return nil
		}
	}
	return key
}

func (c *controller) beginOrder(ctx context.Context, obj *objects.Object, s situation, record *corev1.Secret, wanted protocol.Request) error {
	key, err := c.nextKey(ctx, obj, s)
	if err != nil {
		return err
	}
	order := &acme.Order{Certificate: obj.ID.Name, Request: wanted}
	if order.CSR, err = s.spec.Request().CSR(key); err != nil {
		return cannotSign(s, err)
	}
	// An edit does not cut short a wait that the CA asked for.
	if old := acme.ReadOrder(record); old != nil && old.Request.Server == wanted.Server && old.Backoff.Config == "" {
		order.Backoff = old.Backoff
	}
	next := acme.Secret(record, acme.OrderName(obj.ID.Name), order)
	if next.Data[names.PendingKey], err = pki.EncodeKey(key, true); err != nil {
		return err
	}
	// Whatever makes certlet order the same again and again, the CA counts each.
	if wanted.Replaces = ""; s.due() == scheduled || s.stored.Pair != nil && !s.now.Before(s.stored.Cert.NotAfter) {
		wanted.Replaces = protocol.CertificateID(s.stored.Cert)
	}
	write := workloop.Write{Kind: "Secret", Name: next.Name, Content: []byte(acme.Hash(wanted) + obj.SpecHash), Backoff: workloop.Costly}
	if err := write.Do(ctx, func() (err error) {
		next, err = c.secrets.Put(ctx, next)
		return err
	}); err != nil {
		return err
	}
	c.keys.forget(obj.ID.Name)
	return c.progress(ctx, next, order)
}

// progress returns what an order is waiting for, down to the CA's or DNS provider's own words.
func (c *controller) progress(ctx context.Context, record *corev1.Secret, order *acme.Order) error {
	if problem := controllers.AsProblem(order.Backoff.Err()); problem != nil {
		if order.Backoff.Config == "" || order.Backoff.Until.IsZero() {
			return problem
		}
		return controllers.Problemf(problem.Reason, "%s; to try now: kubectl delete -n %s secret %s", problem.Message, record.Namespace, record.Name)
	}
	waiting := objects.Waitingf("Ordering", "%s is working on the order", order.Request.Server)
	if order.URL == "" {
		waiting = objects.Waitingf("Ordering", "the order has yet to be placed; if this lasts, see that some certlet runs the orders controller")
	}
	for _, name := range order.Challenges {
		switch challenge := acme.ReadChallenge(c.secrets.Own().Get(ctx, name)); {
		case challenge == nil || challenge.Ready:
		case challenge.Backoff.Problem != nil:
			return controllers.Problemf(challenge.Backoff.Problem.Reason, "the challenge for %s: %v", challenge.Name, challenge.Backoff.Err())
		case challenge.Unseen != "":
			return objects.Waitingf("SelfCheckPending", "the challenge for %s cannot be seen yet: %s", challenge.Name, challenge.Unseen)
		case challenge.Begun.IsZero():
			waiting = objects.Waitingf("Ordering", "the challenges have yet to be presented; if this lasts, see that some certlet runs the challenges controller")
		default:
			waiting = objects.Waitingf("Ordering", "waiting for the challenges to take effect")
		}
	}
	return waiting
}

// wantsOrder reports whether the Certificate's order, if it has one, can still come to anything.
func (c *controller) wantsOrder(ctx context.Context, obj *objects.Object, s situation, due bool) bool {
	if s.signer != nil {
		return due && s.signer.Account != nil
	}
	// An Issuer that is only not ready may be so again in a moment.
	order, issuer := acme.ReadOrder(c.secrets.Own().Get(ctx, acme.OrderName(obj.ID.Name))), s.spec.IssuerRef.Name
	return order != nil && order.Request.Issuer == issuer && c.objects.Get(ctx, objects.ID{Kind: objects.Issuer, Name: issuer}) != nil
}

// dropOrder deletes a Certificate's order, whose challenges are then swept up.
func (c *controller) dropOrder(ctx context.Context, certificate string) error {
	record := c.secrets.Own().Get(ctx, acme.OrderName(certificate))
	if record == nil {
		return nil
	}
	if err := c.secrets.Delete(ctx, record); err != nil {
		return fmt.Errorf("deleting the ACME order: %w", err)
	}
	return nil
}

func orderedBy(secret *corev1.Secret) []string {
	if order := acme.ReadOrder(secret); order != nil {
		return []string{order.Certificate}
	}
	return nil
}
