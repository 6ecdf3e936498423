package authority

import (
	"context"
	"crypto/x509"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

const (
	reasonNoSecret = "SecretNotFound"
	// minOverlap is the least time for which a root stays after it has stopped signing.
	minOverlap = time.Hour
)

// CA is the content of a ca Issuer's Secret.
type CA struct {
	*pki.CA
	// Compromised is the ID of the last root above it that was declared so.
	Compromised string
}

type parsedCA struct {
	ca  *CA
	err error
}

// CA returns the CA in the named Secret, if it can sign now.
func (d *Directory) CA(ctx context.Context, secretName string) (*CA, error) {
	parsed, err := parseOnce(ctx, d, secretName, func(secret *corev1.Secret) parsedCA {
		if secret == nil {
			return parsedCA{err: controllers.Problemf(reasonNoSecret, "Secret %s does not exist; create it: kubectl create secret tls %s --cert=ca.crt --key=ca.key", secretName, secretName)}
		}
		ca, err := ReadCA(secret)
		return parsedCA{ca, err}
	})
	if err != nil {
		return nil, err
	}
	if parsed.err != nil {
		return nil, parsed.err
	}
	now := d.clock.Now()
	for _, change := range []time.Time{parsed.ca.Cert.NotBefore, parsed.ca.End} {
		if now.Before(change) {
			controllers.WakeAt(ctx, change)
		}
	}
	if err := parsed.ca.Check(now); err != nil {
		return nil, invalidCA(secretName, err)
	}
	return parsed.ca, nil
}

// ReadCA returns the CA in a Secret, whatever its dates.
func ReadCA(secret *corev1.Secret) (*CA, error) {
	// What certlet wrote is taken as it stands: its chain leads to several roots at once.
	if stored := storage.ReadTLS(secret); stored.Recorded && len(stored.Roots) > 0 || len(stored.History) > 0 {
		ca := &pki.CA{Key: stored.Key, Cert: stored.Cert, Chain: stored.FullChain(), Roots: stored.Roots, End: stored.Cert.NotAfter}
		if stored.IsRoot() {
			ca.Chain, ca.Roots = stored.History.Chain(), stored.History.Roots(stored.Cert)
		}
		if len(ca.Chain) > maxChain {
			return nil, controllers.Problemf("InvalidCA", "the chain in Secret %s is longer than %d certificates; see whether Issuers sign each other in a circle", secret.Name, maxChain)
		}
		return &CA{CA: ca, Compromised: stored.Compromised}, nil
	}
	roots := secret.Data[names.CAKey]
	if storage.Owners(secret)[names.CAKey].Kind == objects.Bundle {
		// Whoever writes a Bundle must not choose what the CA's leaves trust.
		roots = nil
	}
	ca, err := pki.ParseCA(secret.Data[corev1.TLSPrivateKeyKey], secret.Data[corev1.TLSCertKey], roots)
	if err != nil {
		return nil, invalidCA(secret.Name, err)
	}
	return &CA{CA: ca}, nil
}

func invalidCA(secretName string, err error) error {
	return controllers.Problemf("InvalidCA", "in Secret %s, %v. Put a valid CA certificate and its key there; certificates already issued are untouched", secretName, err)
}

// MayRotate returns why the root in old cannot be succeeded just now.
func MayRotate(ctx context.Context, old storage.TLS, request string, now time.Time) error {
	history, next := old.History.Prune(now)
	if len(history) < pki.MaxHistory || request == names.RequestCompromised {
		return nil
	}
	controllers.WakeAt(ctx, next)
	return controllers.Problemf("TooManyRoots", "%d previous roots are still trusted, which is the limit, so the next rotation waits until %s; to end the overlap now, run certlet rotate-ca --drop-previous", len(history), dates.Format(next))
}

// Succeed gives the new root in next the history that lets it take over from old.
func (d *Directory) Succeed(ctx context.Context, old storage.TLS, next *storage.TLS, request string) (err error) {
	now := d.clock.Now()
	next.Compromised = old.Compromised
	switch {
	case !old.IsRoot():
	case request == names.RequestCompromised:
		next.Compromised = pki.ID(old.Cert)
	case now.Before(old.Cert.NotAfter):
		until := dates.Latest(d.LastLeaf(ctx, storage.ByCA(pki.ID(old.Cert))), now.Add(minOverlap))
		next.History, err = old.History.Rotate(old.Pair, next.Cert, until)
	}
	Tidy(ctx, next, "", now)
	return err
}

// Tidy drops the previous roots of a root whose time is up, or all if that is requested.
func Tidy(ctx context.Context, root *storage.TLS, request string, now time.Time) {
	if request == names.RequestDropPrevious {
		root.History = nil
	}
	var next time.Time
	root.History, next = root.History.Prune(now)
	root.Roots = root.History.Roots(root.Cert)
	controllers.WakeAt(ctx, next)
}

func ids(certs []*x509.Certificate) map[string]bool {
	set := map[string]bool{}
	for _, cert := range certs {
		set[pki.ID(cert)] = true
	}
	return set
}
