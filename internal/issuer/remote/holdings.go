package remote

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/rotation"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

// holdings returns what an Issuer has from its signer, or nil if that is more than the signer would store.
func (t *Type) holdings(ctx context.Context, obj *objects.Object, known state) *signing.Holdings {
	config := obj.Issuer.Remote
	holdings := signing.Holdings{
		ServerRoots: pki.IDs(known.serverRoots(config)),
		// The reads are not observed, or each renewal would bring a call to the signer.
		Certificates: t.census.count(observe.Ignore(ctx), obj.ID.Name),
	}
	if known.isFrom(config) {
		holdings.Roots = pki.IDs(pki.FromDER(known.Roots))
	}
	if !holdings.IsValid() {
		return nil
	}
	return &holdings
}

// census counts the certificates that depend on an Issuer. It runs at every poll, so it parses each version of a Secret once.
type census struct {
	env issuer.Env
	// issuedBy returns the Secrets whose certificates came from an Issuer, or from a storage.Signer.
	issuedBy func(ctx context.Context, issuerOrSigner string) []*corev1.Secret

	mu sync.Mutex
	// last has, for each Issuer, what the last count found in each Secret.
	last map[string]map[string]counted
}

// counted is what one version of a Secret holds. It has no end if that is no certificate.
type counted struct {
	version string
	origin  signing.Origin
	end     time.Time
}

func newCensus(env issuer.Env) *census {
	return &census{env: env, issuedBy: issuer.SecretsByOrigin(env), last: map[string]map[string]counted{}}
}

// count leaves out a certificate that has expired, or that no Certificate keeps, since no rotation will move it.
func (c *census) count(ctx context.Context, name string) []signing.Count {
	c.mu.Lock()
	last := c.last[name]
	c.mu.Unlock()

	found := map[string]counted{}
	byOrigin := map[signing.Origin]int{}
	for _, secret := range c.secretsBelow(ctx, name) {
		if _, isRepeat := found[secret.Name]; isRepeat || !rotation.IsKept(ctx, c.env.Objects, secret) {
			continue
		}
		held := last[secret.Name]
		if held.version != secret.ResourceVersion {
			held = readCounted(secret)
		}
		found[secret.Name] = held
		if c.env.Clock.Now().Before(held.end) {
			byOrigin[held.origin]++
		}
	}

	c.mu.Lock()
	c.last[name] = found
	c.mu.Unlock()

	var counts []signing.Count
	for _, origin := range slices.SortedFunc(maps.Keys(byOrigin), compareOrigins) {
		counts = append(counts, signing.Count{Origin: origin, Count: byOrigin[origin]})
	}
	return counts
}

func compareOrigins(a, b signing.Origin) int {
	return cmp.Or(cmp.Compare(a.Root, b.Root), cmp.Compare(a.CA, b.CA))
}

// secretsBelow returns the Secrets with a certificate from the named Issuer, or from an intermediate that the Issuer has signed.
func (c *census) secretsBelow(ctx context.Context, name string) []*corev1.Secret {
	secrets := c.issuedBy(ctx, name)
	for _, caSecret := range slices.Compact(slices.Sorted(slices.Values(c.env.Book.SecretsBelow(ctx, name)))) {
		for _, ca := range c.env.Book.HeldBy(ctx, caSecret) {
			secrets = append(secrets, c.issuedBy(ctx, string(storage.ByCA(ca.ID)))...)
		}
	}
	return secrets
}

func readCounted(secret *corev1.Secret) counted {
	held := counted{version: secret.ResourceVersion}
	chain, err := pki.ParseCertificates(secret.Data[corev1.TLSCertKey])
	if err != nil {
		return held
	}
	held.end = chain[0].NotAfter

	// ca.crt is empty for a public CA, and after a compromise.
	roots, _ := pki.ParseCertificates(secret.Data[names.CAKey])
	if path, reachesRoot := pki.Path(chain[0], chain[1:], roots); reachesRoot {
		held.origin.Root = pki.ID(path[len(path)-1])
	}
	if signer := storage.Signer(originOf(storage.Signer(secret.Annotations[names.SignerAnnotation])).signer); signer.IsCA() {
		held.origin.CA = signer.CAID()
	}
	return held
}
