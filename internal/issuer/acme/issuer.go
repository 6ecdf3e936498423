// Package acme is the Issuer that orders certificates from an ACME CA. It registers the account (register.go), and
// hands each request to the orders and challenges controllers through Secrets (records.go). Package protocol talks to the CA.
package acme

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/acme/protocol"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
)

// Type is the issuer.Type.
type Type struct {
	env     issuer.Env
	secrets *informers.Store[*corev1.Secret]
	states  *storage.Parser[State]
	keys    *storage.Parser[accountKeys]
	servers protocol.Servers
}

// New returns the type.
func New(env issuer.Env) *Type {
	secrets := env.Informers.Secrets()
	return &Type{
		env: env, secrets: secrets, servers: protocol.NewServers(),
		states: storage.NewParser(secrets, func(secret *corev1.Secret) (State, error) { return storage.ReadState[State](secret), nil }),
		keys:   storage.NewParser(secrets, readAccountKeys),
	}
}

// Open implements issuer.Type.
func (t *Type) Open(ctx context.Context, obj *objects.Object) (issuer.Issuer, error) {
	if _, err := t.account(ctx, obj); err != nil {
		return nil, err
	}
	return &Issuer{Name: obj.ID.Name, Config: obj.Issuer.ACME, shared: t}, nil
}

// Issuer is one whose account is registered.
type Issuer struct {
	Name   string
	Config *spec.ACME
	shared *Type
}

// Signer implements issuer.Issuer.
func (i *Issuer) Signer() storage.Signer { return storage.ByACME(i.Config.Server) }

// Sign implements issuer.Issuer. It returns the result of the request's order, and begins one if there is none that fits.
func (i *Issuer) Sign(ctx context.Context, r *issuer.Request) (response issuer.Response, err error) {
	// An edit that cannot be signed may be undone, so the order outlasts it.
	response.Order = r.Order
	wanted, err := i.orderRequest(r)
	if err != nil {
		return response, err
	}
	var order Order
	if json.Unmarshal(r.Order, &order) != nil || !order.fits(r, wanted) {
		next := Order{Certificate: r.Requester.ID.Name, Request: wanted}
		if next.CSR, err = r.CSR(r.Template, pki.NamesCSR); err != nil {
			return response, issuer.CannotSign(i.Name, err)
		}
		// An edit does not cut short a wait that the CA asked for.
		if order.Request.Server == wanted.Server && order.Backoff.Config == "" {
			next.Backoff = order.Backoff
		}
		order, response.Order = next, encode(next)
	}
	if len(order.Chain) == 0 {
		return response, i.shared.progress(ctx, &order)
	}
	response.Pair = &pki.Pair{Cert: order.Chain[0].Certificate}
	for _, cert := range order.Chain[1:] {
		response.Chain = append(response.Chain, cert.Certificate)
	}
	return response, nil
}

func (i *Issuer) orderRequest(r *issuer.Request) (protocol.Request, error) {
	config, template, previous := i.Config, r.Template, r.Previous
	wanted := protocol.Request{
		Issuer: i.Name, Server: config.Server, Profile: config.Profile, Subject: template.Subject.String(), Labels: r.Requester.SelectorLabels(),
	}
	// Any other label may change with each deployment, which must not begin another order.
	maps.DeleteFunc(wanted.Labels, func(key, _ string) bool {
		return !slices.ContainsFunc(config.Solvers, func(s spec.Solver) bool { _, selects := s.Selector.MatchLabels[key]; return selects })
	})
	wanted.DNSNames, wanted.IPAddresses = template.Identifiers()
	others := len(template.URIs) + len(template.EmailAddresses) + len(template.OtherNames)
	if template.IsCA || others > 0 || len(wanted.DNSNames)+len(wanted.IPAddresses) == 0 {
		return wanted, controllers.Problemf("CannotSign", "Issuer %s is an ACME CA, which signs dnsNames and ipAddresses only; "+
			"remove isCA, uris, emailAddresses and otherNames, or use another Issuer", i.Name)
	}
	if config.EnableDurationFeature {
		wanted.Lifetime = template.Lifetime
	}
	// RFC 9773 lets an order replace only a certificate with which it shares a name or an address.
	if previous.Signer == i.Signer() && slices.ContainsFunc(pki.Names(previous.Cert), wanted.Names) {
		wanted.Replaces = protocol.CertificateID(previous.Cert)
	}
	return wanted, nil
}

// fits reports whether the order is for this request and key, and its result, if it has one, is still of use.
func (o *Order) fits(r *issuer.Request, wanted protocol.Request) bool {
	wanted.Replaces = o.Request.Replaces
	csr, err := x509.ParseCertificateRequest(o.CSR)
	if err != nil || Hash(o.Request) != Hash(wanted) || !pki.SameKey(r.PublicKey, csr.PublicKey) {
		return false
	} else if len(o.Chain) == 0 {
		return true
	}
	leaf := o.Chain[0].Certificate
	return leaf != nil && pki.SameKey(r.PublicKey, leaf.PublicKey) && r.Now.Before(leaf.NotAfter) &&
		(r.Previous.Pair == nil || !leaf.Equal(r.Previous.Cert))
}

// progress returns what an order is waiting for, down to the CA's or DNS provider's own words.
func (t *Type) progress(ctx context.Context, order *Order) error {
	if problem := controllers.AsProblem(order.Backoff.Err()); problem != nil {
		if order.Backoff.Config == "" || order.Backoff.Until.IsZero() {
			return problem
		}
		return controllers.Problemf(problem.Reason, "%s; to try now: kubectl delete -n %s secret %s", problem.Message,
			t.env.Namespace, issuer.OrderName(order.Certificate))
	}
	waiting := objects.Waitingf("Ordering", "%s is working on the order", order.Request.Server)
	if order.URL == "" {
		waiting = objects.Waitingf("Ordering", "the order has yet to be placed; if this lasts, see that some certlet runs the orders controller")
	}
	for _, name := range order.Challenges {
		switch challenge := ReadChallenge(t.secrets.Own().Get(ctx, name)); {
		case challenge == nil || challenge.Ready:
		case challenge.Backoff.Problem != nil:
			return controllers.Problemf(challenge.Backoff.Problem.Reason, "the challenge for %s: %v", challenge.Name, challenge.Backoff.Err())
		case challenge.Unseen != "":
			return objects.Waitingf("SelfCheckPending", "the challenge for %s cannot be seen yet: %s", challenge.Name, challenge.Unseen)
		case challenge.Begun.IsZero():
			waiting = objects.Waitingf(
				"Ordering", "the challenges have yet to be presented; if this lasts, see that some certlet runs the challenges controller")
		default:
			waiting = objects.Waitingf("Ordering", "waiting for the challenges to take effect")
		}
	}
	return waiting
}
