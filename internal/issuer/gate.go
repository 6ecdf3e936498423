package issuer

import (
	"context"
	"crypto"
	"crypto/x509"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
)

// Gate is the one way to a signature, whoever asks. It keeps the private key from the
// Issuer, stores and limits the orders that are pending (orders.go), and writes the audit line.
type Gate struct {
	secrets *informers.Store[*corev1.Secret]
	clock   clock.PassiveClock
}

// NewGate returns a Gate.
func NewGate(env controllers.Env) *Gate { return &Gate{env.Informers.Secrets(), env.Clock} }

// Issue returns a certificate for key, or why there is none yet.
func (g *Gate) Issue(ctx context.Context, from *Named, request Request, key crypto.Signer) (Response, error) {
	signer := from.Issuer
	if self, ok := signer.(SelfSigner); ok {
		signer = self.WithKeys(key, request.Previous.PrivateKey())
	}
	order, err := g.order(ctx, request.Requester)
	if err != nil {
		return Response{}, err
	}
	previousKeys := append([]crypto.Signer{request.Previous.PrivateKey()}, request.Previous.PreviousKeys...)
	request.Previous, request.Order, request.Now = request.Previous.WithKey(nil), stateOf(order), g.clock.Now()
	request.PublicKey, request.CSR = key.Public(), func() ([]byte, error) { return request.Template.CSR(key) }
	request.FullCSR = func() ([]byte, error) { return request.Template.FullCSR(key) }

	response, err := signer.Sign(ctx, &request)
	if err != nil {
		if failed := g.storeOrder(ctx, from, &request, order, response.Order, key); failed != nil {
			return Response{}, failed
		}
		return Response{}, err
	}
	response.TLS = response.WithKey(key)
	response.PreviousKeys = response.KeysOfHistory(previousKeys)
	response.Recorded, response.Issuer, response.Signer = true, from.Name, from.Signer()

	facts := Describe(request.Requester, from.Name, response.Cert)
	klog.FromContext(ctx).Info("Audit: issued a certificate", "serial", facts.Serial, "fingerprint", facts.Fingerprint,
		"names", facts.Names, "issuer", facts.Issuer, "requester", facts.Requester, "notAfter", response.Cert.NotAfter)
	return response, nil
}

// Describe returns the facts of the audit line, for a status and an Event.
func Describe(requester *objects.Object, issuer string, cert *x509.Certificate) objects.Issuance {
	facts := objects.Issuance{
		Serial: pki.Serial(cert), Fingerprint: pki.Fingerprint(cert), Names: pki.Names(cert),
		Issuer: issuer, Requester: requester.ID.String(),
	}
	if issuer == "" {
		// The built-in CA signs its own root.
		facts.Issuer = requester.ID.Name
	}
	if requester.DerivedFrom != "" {
		facts.Requester += " for " + requester.DerivedFrom
	}
	return facts
}
