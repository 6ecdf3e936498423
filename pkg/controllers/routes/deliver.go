package routes

import (
	"context"
	"crypto/x509"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/derived"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
)

const (
	// written is the reason of the Event on a Route that certlet has changed.
	written = "RouteWritten"
	// notWritten is the reason of a Problem that keeps an issued certificate from its Route.
	notWritten = derived.RouteNotWritten
)

type writer struct {
	env     builtin.Env
	routes  *informers.Cache[*route]
	secrets *informers.Cache[*corev1.Secret]
	// copyKeys is the value of --routes-copy-keys.
	copyKeys bool
}

// deliver has the router serve a Certificate's Secret for the Route.
func (w writer) deliver(ctx context.Context, r *route, certificate *objects.Object) error {
	if !r.endsTLS() || certificate.ID.Name != r.secretName() {
		return nil
	}
	if w.env.Clock.Now().Before(r.foreignUntil) {
		controllers.WakeAt(ctx, r.foreignUntil)
	}

	secret := w.secrets.Get(ctx, r.secretName())
	switch {
	case r.external != "":
		return w.keepLink(ctx, r, secret)
	case w.copyKeys:
		return w.copy(ctx, r, secret)
	case r.recorded || r.holds(secret):
		// Without its copy, the Route would serve the router's default certificate. So the copy is renewed until a user removes it.
		if err := w.copy(ctx, r, secret); err != nil {
			return err
		}
		return w.warnOfCopy(ctx, r, secret)
	default:
		return w.link(ctx, r, secret)
	}
}

// madeFor reports whether secret is that of the Route's Certificate. No other Secret is copied or shown to the router.
// Otherwise whoever can write a Route could use it to read the key of another Certificate.
func madeFor(r *route, secret *corev1.Secret) bool {
	return secret != nil && secret.Annotations[names.CertificateNameAnnotation] == r.secretName()
}

// deliverable returns the Secret's certificate if the Route may serve it now. It returns nil and no error while the Secret
// is missing, overwritten or expired, which the Certificate's status reports.
func deliverable(r *route, secret *corev1.Secret, now time.Time) (*x509.Certificate, error) {
	if !madeFor(r, secret) {
		return nil, nil
	}
	stored := storage.ReadTLS(secret)
	if !stored.Recorded || now.After(stored.Cert.NotAfter) {
		return nil, nil
	}

	if err := checkKey(secret.Name, stored.Pair); err != nil {
		return nil, err
	}
	for _, host := range r.hosts {
		if stored.Cert.VerifyHostname(host) != nil {
			return nil, controllers.Problemf(notWritten, "the certificate in Secret %s is not for %s, so the Route keeps what it has; "+
				"if this lasts, see why with: certlet status certificate/%[1]s", secret.Name, host)
		}
	}
	replacesForeign := now.Before(r.foreignUntil) && !r.holds(secret)
	if replacesForeign && !storage.Adoptable(r) {
		return nil, controllers.Problemf(notWritten, "the Route holds a certificate that certlet did not put there; "+
			"to have that and its key replaced, run: %s", storage.AdoptCommand(kind, r))
	}
	return stored.Cert, nil
}

// checkKey returns a Problem if a router must not be given the pair's key.
func checkKey(secretName string, pair *pki.Pair) error {
	if pair.Cert.IsCA {
		return controllers.Problemf(notWritten, "Secret %s holds a CA, whose key neither a Route nor a router may have; "+
			"remove isCA from %s", secretName, names.CertificateSpecAnnotation)
	}
	if pair.Cert.PublicKeyAlgorithm == x509.Ed25519 {
		return controllers.Problemf(notWritten, "Secret %s holds an Ed25519 key, for which a router would drop the Route; "+
			"ask for RSA or ECDSA in %s", secretName, names.CertificateSpecAnnotation)
	}
	return nil
}
