package issuer

import (
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/daemon/quota"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
)

// Gate is the one way to a signature, whoever asks. It applies the policies (policies.go, trustdomain.go, clientcas.go), keeps the
// private key from the Issuer, stores and limits the orders that are pending (orders.go, orderlimits.go), writes the audit line
// (audit.go), and judges the result before anyone gets it (deliver.go).
type Gate struct {
	pods       PodIdentities
	issuers    *Registry
	secrets    *storage.Secrets
	book       *trust.Book
	policies   *Policies
	clientCAs  *clientCAs
	orders     *orderLimits
	clock      clock.PassiveClock
	pollPeriod time.Duration
}

func newGate(env Env, issuers *Registry) *Gate {
	return &Gate{
		pods:       env.Pods,
		issuers:    issuers,
		secrets:    env.Secrets,
		book:       env.Book,
		policies:   issuers.policies,
		clientCAs:  &clientCAs{env: env, asking: quota.NewSlots(1)},
		pollPeriod: env.PollPeriod,
		orders:     newOrderLimits(env.Secrets),
		clock:      env.Clock,
	}
}

// Policies returns the look-up of the policies that the gate applies.
func (g *Gate) Policies() *Policies { return g.policies }

// Issuers returns the Registry.
func (g *Gate) Issuers() *Registry { return g.issuers }

// Preview returns the certificate that Issue would ask for in place of template, or why it would refuse.
func (g *Gate) Preview(ctx context.Context, from *Named, requester Requester, template *pki.Request) (*pki.Request, error) {
	return g.preview(ctx, from, Request{Requester: requester, Template: template})
}

func (g *Gate) preview(ctx context.Context, from *Named, request Request) (*pki.Request, error) {
	requester, template := request.Requester, request.Template
	policies, err := g.policies.For(ctx, from.Spec, requester.Tenant())
	if err != nil {
		return nil, err
	}
	if err := g.checkTrustDomain(ctx, from, requester, template); err != nil {
		return nil, err
	}
	isRestricted := slices.ContainsFunc(policies, (*policy.Policy).Restricts)
	if err := g.checkClientCA(ctx, from, requester, template, isRestricted); err != nil {
		return nil, err
	}

	optional := requester.OptionalNames(template.DNSNames)
	_, isPod := requester.(PodRequester)
	if ca, ok := from.Issuer.(Constrained); ok {
		template = withinConstraints(template, ca, optional, isPod)
	}
	existing := g.existingIntermediate(ctx, from, request)
	return policy.Admit(policies, policy.Request{Request: template, Issuer: from.Spec, Optional: optional, ForPod: isPod, Existing: existing})
}

// withinConstraints leaves out the optional names that the CA's name constraints forbid. A pod's addresses are all optional.
func withinConstraints(template *pki.Request, ca Constrained, optional []string, isPod bool) *pki.Request {
	if len(optional) == 0 && !isPod {
		return template
	}
	narrowed := *template
	narrowed.DNSNames = slices.DeleteFunc(slices.Clone(template.DNSNames), func(name string) bool {
		return slices.Contains(optional, name) && !ca.PermitsDNSName(name)
	})
	if isPod {
		narrowed.IPAddresses = slices.DeleteFunc(slices.Clone(template.IPAddresses), func(ip net.IP) bool { return !ca.PermitsAddress(ip) })
	}
	return &narrowed
}

// Issue returns a certificate for key, or why there is none yet.
func (g *Gate) Issue(ctx context.Context, from *Named, request Request, key crypto.Signer) (Response, error) {
	allowed, err := g.admit(ctx, from, request)
	if err != nil {
		return Response{}, err
	}
	request.Template = allowed
	request.PublicKey = key.Public()
	request.CSR = func(template *pki.Request, form pki.CSRForm) ([]byte, error) { return template.CSRIn(form, key) }
	return g.sign(ctx, from, request, key)
}

// Narrowed is the error for a CSR that matches its request, if a policy allows only a part of that request.
type Narrowed struct{ Allowed *pki.Request }

func (Narrowed) Error() string {
	return "a policy allows less than the CSR asks for; make one for that"
}

// IssueFor is Issue for a caller that keeps its key. The CSR has passed pki.ParseCSR.
func (g *Gate) IssueFor(ctx context.Context, from *Named, request Request, csr *x509.CertificateRequest) (Response, error) {
	asked := *request.Template
	asked.Key = pki.TypeOf(csr.PublicKey)
	asked.Holder = request.Requester.Tenant()
	request.Template = &asked
	allowed, err := g.admit(ctx, from, request)
	if err != nil {
		return Response{}, err
	}

	form := from.Spec.CSRForm()
	if !allowed.Implies(csr, form) {
		if asked.Implies(csr, form) {
			return Response{}, Narrowed{Allowed: allowed}
		}
		return Response{}, controllers.Problemf(InvalidCSR, "the CSR has extensions or a subject of its own; leave those to the request")
	}

	request.Template = allowed
	request.PublicKey = csr.PublicKey
	request.CSR = func(*pki.Request, pki.CSRForm) ([]byte, error) { return csr.Raw, nil }
	return g.sign(ctx, from, request, nil)
}

// admit returns what Preview returns. If a policy refuses the request, admit also cancels the requester's order.
func (g *Gate) admit(ctx context.Context, from *Named, request Request) (*pki.Request, error) {
	allowed, err := g.preview(ctx, from, request)
	if policy.Refused(err) {
		if cancelErr := g.cancelOrderWith(ctx, request.Requester, from.Name); cancelErr != nil {
			return nil, cancelErr
		}
	}
	return allowed, err
}

// sign takes a request that was admitted. The key is nil if the requester keeps it.
func (g *Gate) sign(ctx context.Context, from *Named, request Request, key crypto.Signer) (Response, error) {
	signer := from.Issuer
	if self, ok := signer.(SelfSigner); ok {
		if key == nil {
			return Response{}, CannotSign(from.Name, errors.New("it is selfSigned, and the key is not here"))
		}
		signer = self.WithKeys(key, request.Previous.PrivateKey())
	}
	if err := g.checkKey(ctx, from, request.PublicKey); err != nil {
		return Response{}, err
	}

	orderSecret, err := g.orderSecret(ctx, request.Requester)
	if err != nil {
		return Response{}, err
	}
	template := *request.Template
	template.Predecessor = g.predecessor(ctx, from, request)
	request.Template = &template
	previousKeys := append([]crypto.Signer{request.Previous.PrivateKey()}, request.Previous.PreviousKeys...)
	request.Previous = request.Previous.WithKey(nil)
	request.Order = storage.ReadOrder(orderSecret)
	request.Now = g.clock.Now()

	response, found := signedEarly(from, &request)
	if !found {
		if response, err = g.ask(ctx, from, signer, &request, orderSecret, key); err != nil {
			return Response{}, err
		}
	}
	response.TLS = response.WithKey(key)
	response.PreviousKeys = response.KeysOfHistory(previousKeys)
	g.recordOrigin(ctx, from, &request, &response.TLS)
	if !found {
		auditSigned(ctx, from, &request, response.TLS)
	}

	verdict := g.Judge(ctx, from.Name, response.TLS, response.Roots, request.Now)
	if err := g.checkSigned(ctx, from, &request, orderSecret, judged{response.TLS, verdict}, key); err != nil {
		return Response{}, err
	}
	if _, isPod := request.Requester.(PodRequester); isPod {
		// A pod has no status in which this would show.
		response.Warnings = append(response.Warnings, verdict.Warnings()...)
	}
	if tenant := request.Requester.Tenant(); tenant != "" && from.Spec.CA == nil {
		if err := g.book.AddGiven(ctx, tenant, response.Cert); err != nil {
			return Response{}, err
		}
	}
	return response, nil
}

// predecessor returns the certificate that a request replaces, or nil. A tenant can send any certificate, so that is verified first.
func (g *Gate) predecessor(ctx context.Context, from *Named, request Request) *x509.Certificate {
	if request.Requester.Tenant() != "" {
		return g.existingIntermediate(ctx, from, request)
	}
	if request.Previous.Pair != nil {
		return request.Previous.Cert
	}
	// A CA whose certificate was damaged keeps its key, and its record still has the certificate.
	if wanted := request.Requester.Certificate(); wanted != nil && wanted.IsCA {
		if held := g.book.HeldBy(ctx, wanted.SecretName); len(held) > 0 {
			return held[0].Certificate.Certificate
		}
	}
	return nil
}

// ask calls the Issuer, and stores or ends the request's order as the answer demands. order may be nil.
func (g *Gate) ask(ctx context.Context, from *Named, signer Issuer, r *Request, order *corev1.Secret, key crypto.Signer) (Response, error) {
	response, err := signer.Sign(ctx, r)
	if err != nil && order != nil {
		if failed := g.cancelOrderWith(ctx, r.Requester, from.Name); failed != nil {
			return Response{}, failed
		}
	}
	pending := response.Pending
	if err != nil || pending == nil {
		return response, err
	}

	if pending.NewOrder != nil {
		if err := g.storeOrder(ctx, from, r, order, pending.NewOrder, key); err != nil {
			return Response{}, err
		}
	}
	return Response{}, pending.Why
}

// recordOrigin notes who signed a new certificate, and which policies bind its key.
func (g *Gate) recordOrigin(ctx context.Context, from *Named, request *Request, signed *storage.TLS) {
	// A key that is reused stays bound by its policies, since its earlier certificate is still valid.
	previous := request.Previous
	if previous.Pair == nil || pki.SameKey(previous.Cert.PublicKey, request.PublicKey) {
		signed.PolicyFrom = previous.PolicyFrom
	}
	signed.PolicyFrom = g.Inherited(ctx, from, *signed)

	signed.Recorded = true
	signed.Issuer = from.Name
	signed.Signer = cmp.Or(signed.Signer, from.Signer())
}

// Inherited returns the credentials whose policies bind a certificate's key. The key of a CA is also bound by its Issuer's
// policies, since name constraints say nothing of a leaf's subject.
func (g *Gate) Inherited(ctx context.Context, from *Named, signed storage.TLS) []string {
	if !signed.Cert.IsCA {
		return signed.PolicyFrom
	}
	return sets.List(sets.New(signed.PolicyFrom...).Insert(g.policies.Sources(ctx, from.Spec)...).Delete(""))
}
