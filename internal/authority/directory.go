// Package authority turns an Issuer's name into something that can sign, and
// decides which roots its users must trust.
package authority

import (
	"context"
	"crypto/x509"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
)

// maxChain ends the reissuing that Issuers which sign each other would keep up.
const maxChain = 9

// Directory looks up Issuers. It needs objects.Reading, and get, list and watch on secrets.
type Directory struct {
	objects *objects.Store
	secrets *informers.Store[*corev1.Secret]
	leaves  func(ctx context.Context, issuerOrSigner string) []*corev1.Secret
	clock   clock.PassiveClock
	// recorded means that an issuers controller is known to keep each Issuer's Trust.
	recorded bool
	// parsed saves reading a CA again for each of its leaves.
	parsed *lru.Cache
}

// NewDirectory returns a Directory.
func NewDirectory(env controllers.Env, store *objects.Store) *Directory {
	secrets := env.Informers.Secrets()
	return &Directory{
		objects: store,
		secrets: secrets,
		leaves: secrets.Own().Index(names.Prefix+"issuerOrSigner", func(s *corev1.Secret) []string {
			return []string{s.Annotations[names.IssuerNameAnnotation], s.Annotations[names.SignerAnnotation]}
		}),
		clock:    env.Clock,
		recorded: slices.Contains(env.Controllers, "issuers"),
		parsed:   lru.New(128),
	}
}

// Signer is an Issuer that is ready to sign.
type Signer struct {
	Name     string
	Spec     *spec.Issuer
	SpecHash string
	ID       storage.Signer
	// CA and Trust are set for a ca Issuer.
	CA    *CA
	Trust Trust
	// Account is set for an acme Issuer.
	Account *Account
}

// Signer returns the named Issuer, or why it cannot sign.
func (d *Directory) Signer(ctx context.Context, name string) (*Signer, error) {
	obj, err := d.issuer(ctx, name)
	if err != nil {
		return nil, err
	}
	issuer := obj.Issuer
	signer := &Signer{Name: name, Spec: issuer, SpecHash: obj.SpecHash, ID: storage.SelfSigned}
	if issuer.ACME != nil {
		signer.ID = storage.ByACME(issuer.ACME.Server)
		if signer.Account, err = d.account(ctx, name, issuer.ACME); err != nil {
			return nil, err
		}
	}
	if issuer.CA == nil {
		return signer, nil
	}

	signer.CA, err = d.CA(ctx, issuer.CA.SecretName)
	if problem := controllers.AsProblem(err); problem != nil && issuer.CA.SecretName == names.BuiltinCA && problem.Reason == reasonNoSecret {
		return nil, awaitIssuers(name)
	} else if err != nil {
		return nil, notReady(name, err)
	}
	signer.ID = storage.ByCA(pki.ID(signer.CA.Cert))

	trust, err := d.trust(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case trust == nil && !d.recorded && name != names.BuiltinCA:
		signer.Trust = trustIn(signer.CA)
	case trust == nil || !trust.covers(signer.CA):
		// No leaf may come from a root that is not published yet.
		return nil, awaitIssuers(name)
	default:
		signer.Trust = *trust
	}
	return signer, nil
}

// Roots returns every root by which the named Issuer's leaves are now trusted,
// even while its CA is out of order.
func (d *Directory) Roots(ctx context.Context, name string) ([]*x509.Certificate, error) {
	issuer, err := d.issuer(ctx, name)
	if err != nil {
		return nil, err
	}
	if issuer.Issuer.CA == nil {
		return nil, controllers.Problemf("IssuerHasNoRoots", "Issuer %s is not a ca Issuer, so it has no roots of its own; name a certificate's Secret instead, or useDefaultCAs for a public CA", name)
	}
	trust, err := d.trust(ctx, name)
	if err != nil {
		return nil, err
	}
	if trust == nil {
		signer, err := d.Signer(ctx, name)
		if err != nil {
			return nil, err
		}
		trust = &signer.Trust
	}
	return trust.Roots(), nil
}

func (d *Directory) issuer(ctx context.Context, name string) (*objects.Object, error) {
	obj := d.objects.Get(ctx, objects.ID{Kind: objects.Issuer, Name: name})
	switch {
	case obj == nil && name == names.BuiltinCA:
		return nil, awaitIssuers(name)
	case obj == nil:
		return nil, controllers.Problemf("IssuerNotFound", "there is no Issuer %s; create the ConfigMap %s.issuer with the label %s: Issuer, or correct the name", name, name, names.KindLabel)
	case obj.Invalid != nil:
		return nil, controllers.Problemf("IssuerNotReady", "Issuer %s is not valid: %v", name, obj.Invalid)
	}
	return obj, nil
}

// notReady passes an Issuer's Problem on to its users.
func notReady(name string, err error) error {
	if problem := controllers.AsProblem(err); problem != nil {
		return controllers.Problemf("IssuerNotReady", "Issuer %s is not ready: %s", name, problem.Message)
	}
	return err
}

func awaitIssuers(name string) error {
	return objects.Waitingf("WaitingForIssuer", "the issuers controller has yet to prepare Issuer %s; see that Issuer's status, and that some certlet runs the issuers controller", name)
}

// LastLeaf returns when the last stored certificate from this signer expires.
func (d *Directory) LastLeaf(ctx context.Context, signer storage.Signer) time.Time {
	return lastExpiry(d.leaves(ctx, string(signer)))
}

func lastExpiry(secrets []*corev1.Secret) (last time.Time) {
	for _, secret := range secrets {
		if certs, err := pki.ParseCertificates(secret.Data[corev1.TLSCertKey]); err == nil {
			last = dates.Latest(last, certs[0].NotAfter)
		}
	}
	return last
}

// parseOnce returns what parse makes of the named Secret, which may be absent.
func parseOnce[T any](ctx context.Context, d *Directory, name string, parse func(*corev1.Secret) T) (T, error) {
	type key struct {
		name, version string
		kind          reflect.Type
	}
	if parsed, ok := d.parsed.Get(key{name, d.secrets.Version(ctx, name), reflect.TypeFor[T]()}); ok {
		return parsed.(T), nil
	}
	secret, err := d.secrets.Get(ctx, name)
	if err != nil {
		var none T
		return none, err
	}
	parsed := parse(secret)
	if secret != nil {
		d.parsed.Add(key{name, secret.ResourceVersion, reflect.TypeFor[T]()}, parsed)
	}
	return parsed, nil
}
