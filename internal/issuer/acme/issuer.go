// Package acme is the Issuer that orders certificates from an ACME CA. It registers the account (register.go), and
// hands each request to the orders and challenges controllers through Secrets (records.go). Package protocol talks to the CA.
package acme

import (
	"context"
	"crypto/x509"
	"errors"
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
)

// Type implements issuer.Type for acme Issuers.
type Type struct {
	env     issuer.Env
	secrets *storage.Secrets
	states  *storage.Parser[State]
	keys    *storage.Parser[accountKeys]
	servers protocol.Servers
}

// New returns the Type that all acme Issuers of a replica share.
func New(env issuer.Env) *Type {
	readState := func(secret *corev1.Secret) (State, error) { return storage.ReadState[State](secret), nil }
	return &Type{
		env:     env,
		secrets: env.Secrets,
		states:  storage.NewParser(env.Secrets, readState),
		keys:    storage.NewParser(env.Secrets, readAccountKeys),
		servers: protocol.NewServers(env.Dial, env.Metrics),
	}
}

// Servers returns the connections to ACME servers, which the orders controller shares.
func (t *Type) Servers() protocol.Servers { return t.servers }

// Open implements issuer.Type.
func (t *Type) Open(ctx context.Context, obj *objects.Object) (issuer.Issuer, error) {
	if _, err := t.account(ctx, obj); err != nil {
		return nil, err
	}
	return &Issuer{Name: obj.ID.Name, Config: obj.Issuer.ACME, shared: t}, nil
}

// Issuer is an acme Issuer whose account is registered.
type Issuer struct {
	Name   string
	Config *spec.ACME
	shared *Type
}

// Signer implements issuer.Issuer.
func (i *Issuer) Signer() storage.Signer { return storage.ByACME(i.Config.Server) }

// Sign implements issuer.Issuer. It returns the result of the request's order, and begins one if there is none that fits.
func (i *Issuer) Sign(ctx context.Context, r *issuer.Request) (issuer.Response, error) {
	wanted, err := i.orderRequest(r)
	if err != nil {
		return refuse(r, err)
	}
	if r.Order == nil || !fits(r.Order, r, wanted) {
		order, err := i.newOrder(r, wanted)
		if err != nil {
			return refuse(r, err)
		}
		return issuer.Response{Pending: &issuer.Pending{NewOrder: order, Why: i.shared.progress(ctx, order)}}, nil
	}
	if len(r.Order.Chain) == 0 {
		return issuer.Response{Pending: &issuer.Pending{Why: i.shared.progress(ctx, r.Order)}}, nil
	}

	pair := &pki.Pair{Cert: r.Order.Chain[0].Certificate}
	for _, cert := range r.Order.Chain[1:] {
		pair.Chain = append(pair.Chain, cert.Certificate)
	}
	return issuer.Response{TLS: storage.TLS{Pair: pair}}, nil
}

// refuse answers a request that cannot be ordered. An order that is under way stays, since the edit may be undone.
func refuse(r *issuer.Request, why error) (issuer.Response, error) {
	if r.Order == nil {
		return issuer.Response{}, why
	}
	return issuer.Response{Pending: &issuer.Pending{Why: why}}, nil
}

func (i *Issuer) newOrder(r *issuer.Request, wanted storage.OrderRequest) (*storage.Order, error) {
	owner, hasOrders := r.Requester.OrderOwner()
	if !hasOrders {
		return nil, issuer.CannotSign(i.Name, errors.New("it is an ACME CA, which signs only for Certificates"))
	}
	csr, err := r.CSR(r.Template, pki.NamesCSR)
	if err != nil {
		return nil, issuer.CannotSign(i.Name, err)
	}
	order := &storage.Order{Owner: owner, Request: wanted, CSR: csr}
	// An empty Config marks a wait that the CA asked for. An edit must not end such a wait.
	if last := r.Order; last != nil && last.Request.Server == wanted.Server && last.Backoff.Config == "" {
		order.Backoff = last.Backoff
	}
	return order, nil
}

func (i *Issuer) orderRequest(r *issuer.Request) (storage.OrderRequest, error) {
	config := i.Config
	template := r.Template
	wanted := storage.OrderRequest{
		Issuer: i.Name, Server: config.Server, Profile: config.Profile, Subject: template.Subject.String(),
	}
	if own, ok := r.Requester.(issuer.ObjectRequester); ok {
		wanted.Labels = own.Object.SelectorLabels()
		// An override that changes no solver is left out, because any change to the request begins a new order.
		if override := own.Object.SolverOverride(); i.isChangedBy(override) {
			wanted.Solver = override
		}
	}
	// Only the labels that select a solver are kept. Others may change with each deployment, which must not begin another order.
	maps.DeleteFunc(wanted.Labels, func(key, _ string) bool { return !i.selectsBy(key) })

	wanted.DNSNames, wanted.IPAddresses = template.Identifiers()
	others := len(template.URIs) + len(template.EmailAddresses) + len(template.OtherNames)
	if template.IsCA || others > 0 || len(wanted.DNSNames)+len(wanted.IPAddresses) == 0 {
		return wanted, controllers.Problemf("CannotSign", "Issuer %s is an ACME CA, which signs dnsNames and ipAddresses only; "+
			"remove isCA, uris, emailAddresses and otherNames, or use another Issuer", i.Name)
	}

	if config.EnableDurationFeature {
		wanted.Lifetime = template.Lifetime
	}
	if i.mayReplace(r.Previous, wanted) {
		wanted.Replaces = protocol.CertificateID(r.Previous.Cert)
	}
	return wanted, nil
}

// selectsBy reports whether the selector of any solver names this label.
func (i *Issuer) selectsBy(label string) bool {
	return slices.ContainsFunc(i.Config.Solvers, func(solver spec.Solver) bool {
		_, selects := solver.Selector.MatchLabels[label]
		return selects
	})
}

// isChangedBy reports whether an override has an effect on any solver.
func (i *Issuer) isChangedBy(override spec.SolverOverride) bool {
	return slices.ContainsFunc(i.Config.Solvers, func(solver spec.Solver) bool { return Hash(override.Apply(solver)) != Hash(solver) })
}

// mayReplace follows RFC 9773: an order can replace only a certificate from the same CA, with which it shares a name or an address.
func (i *Issuer) mayReplace(previous storage.TLS, wanted storage.OrderRequest) bool {
	if previous.Signer != i.Signer() {
		return false
	}
	return slices.ContainsFunc(pki.Names(previous.Cert), func(name string) bool { return protocol.Asks(wanted, name) })
}

// fits reports whether the order is for this request and key, and its result, if it has one, is still of use.
func fits(o *storage.Order, r *issuer.Request, wanted storage.OrderRequest) bool {
	wanted.Replaces = o.Request.Replaces
	csr, err := x509.ParseCertificateRequest(o.CSR)
	if err != nil || Hash(o.Request) != Hash(wanted) || !pki.SameKey(r.PublicKey, csr.PublicKey) {
		return false
	}
	if len(o.Chain) == 0 {
		return true
	}

	leaf := o.Chain[0].Certificate
	if leaf == nil || !pki.SameKey(r.PublicKey, leaf.PublicKey) {
		return false
	}
	alreadyStored := r.Previous.Pair != nil && leaf.Equal(r.Previous.Cert)
	return !alreadyStored && r.Now.Before(leaf.NotAfter)
}
