package rotation

import (
	"context"
	"crypto/x509"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/lru"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
)

// Bundles reads what the Bundles have published. It goes by their targets, since that is what clients load.
type Bundles struct {
	objects *objects.Store
	// secrets and configMaps return the targets that have a root or a CRL of a CA, by that CA's name.
	// configMaps is nil if this instance may not watch ConfigMaps.
	secrets    func(context.Context, string) []*corev1.Secret
	configMaps func(context.Context, string) []*corev1.ConfigMap
}

const targets = names.Prefix + "bundleTargets"

func newBundles(env issuer.Env) *Bundles {
	b := &Bundles{objects: env.Objects}
	b.secrets = env.Secrets.Own().Index(targets, byCA(inSecret))
	if env.ConfigMaps != nil {
		b.configMaps = env.ConfigMaps.Own().Index(targets, byCA(inConfigMap))
	}
	return b
}

// byCA returns the function that indexes targets. A cache calls it twice for each version of an object, so it remembers the last two.
func byCA[T comparable](read func(T) []published) func(T) []string {
	recent := lru.New(2)
	return func(target T) []string {
		if known, ok := recent.Get(target); ok {
			return known.([]string)
		}
		cas := casIn(read(target))
		if len(cas) > 0 {
			recent.Add(target, cas)
		}
		return cas
	}
}

// casIn returns the name of each CA that has a root or a CRL in a target.
func casIn(target []published) []string {
	cas := sets.New[string]()
	for _, found := range target {
		for _, root := range found.roots {
			cas.Insert(names.Hash(root.RawSubject))
		}
		for _, list := range found.lists {
			cas.Insert(names.Hash(list.RawIssuer))
		}
	}
	return cas.UnsortedList()
}

// published is what one Bundle has in one target.
type published struct {
	bundle objects.ID
	target string
	roots  []*x509.Certificate
	lists  []*x509.RevocationList
}

// with returns what is published in the targets that have a root or a CRL under the name of this CA.
func (b *Bundles) with(ctx context.Context, ca *x509.Certificate) []published {
	name := names.Hash(ca.RawSubject)
	var all []published
	for _, secret := range b.secrets(ctx, name) {
		all = append(all, inSecret(secret)...)
	}
	if b.configMaps == nil {
		return all
	}
	for _, cm := range b.configMaps(ctx, name) {
		all = append(all, inConfigMap(cm)...)
	}
	return all
}

func inSecret(secret *corev1.Secret) []published {
	return publishedIn("Secret", secret, func(key string) []byte { return secret.Data[key] })
}

func inConfigMap(cm *corev1.ConfigMap) []published {
	return publishedIn("ConfigMap", cm, func(key string) []byte { return []byte(cm.Data[key]) })
}

func publishedIn(kind string, target metav1.Object, read func(key string) []byte) []published {
	// This runs at each change of any Secret, so the quick test comes first.
	if !storage.MayHaveOwner(target, objects.Bundle) {
		return nil
	}
	byBundle := map[objects.ID]published{}
	for key, owner := range storage.Owners(target) {
		if owner.Kind != objects.Bundle {
			continue
		}
		found := byBundle[owner]
		found.bundle = owner
		found.target = kind + " " + target.GetName()
		if lists := pki.DecodeCRLs(read(key)); lists != nil {
			found.lists = append(found.lists, lists...)
		} else if roots, err := pki.ParseRoots(read(key)); err == nil {
			found.roots = append(found.roots, roots.Certificates...)
		}
		byBundle[owner] = found
	}
	return slices.Collect(maps.Values(byBundle))
}

// CRLs returns the lists in the targets that know of a CA. Whoever writes ConfigMaps can put any list there, so check their signatures.
func (b *Bundles) CRLs(ctx context.Context, ca *x509.Certificate) []*x509.RevocationList {
	var lists []*x509.RevocationList
	for _, found := range b.with(ctx, ca) {
		lists = append(lists, found.lists...)
	}
	return lists
}

// Change is an Issuer's move to a new CA, as far as Bundles are concerned.
type Change struct {
	Awaits   trust.Awaited `json:"awaits"`
	OldCAs   []pki.DER     `json:"oldCAs,omitempty"`
	OldRoots []pki.DER     `json:"oldRoots"`
	NewCA    pki.DER       `json:"newCA"`
	NewRoot  pki.DER       `json:"newRoot"`
}

// maxLagging keeps the list of lagging Bundles short enough for a message.
const maxLagging = 5

// Lagging returns the Bundles whose users accept the leaves of the old CAs, and would refuse those of the new one.
func (b *Bundles) Lagging(ctx context.Context, change Change) []string {
	var candidates []published
	for _, old := range pki.Canonical(pki.FromDER(slices.Concat(change.OldRoots, change.OldCAs))) {
		candidates = append(candidates, b.with(ctx, old)...)
	}

	lagging := sets.New[string]()
	for _, found := range candidates {
		// A target that its Bundle has left will never catch up.
		bundle := b.objects.Get(ctx, found.bundle)
		isLeft := bundle == nil || (bundle.Bundle != nil && bundle.Bundle.Target.String() != found.target)
		if !isLeft && found.lags(change) {
			lagging.Insert(found.bundle.String())
		}
	}
	return sets.List(lagging)[:min(len(lagging), maxLagging)]
}

func (p published) lags(change Change) bool {
	hasRoot := func(root pki.DER) bool { return root.Certificate != nil && pki.HasCA(p.roots, root.Certificate) }
	hasCRL := func(ca pki.DER) bool {
		isOfCA := func(list *x509.RevocationList) bool { return pki.ListOf(list, ca.Certificate) }
		return ca.Certificate != nil && slices.ContainsFunc(p.lists, isOfCA)
	}
	lacksRoot := change.Awaits == trust.AwaitsRoot && slices.ContainsFunc(change.OldRoots, hasRoot) && !hasRoot(change.NewRoot)
	lacksCRL := slices.ContainsFunc(change.OldCAs, hasCRL) && !hasCRL(change.NewCA)
	return lacksRoot || lacksCRL
}
