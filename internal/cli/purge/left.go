package purge

import (
	"context"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
)

// left holds the keys and credentials that a purge with --keys does not delete, because they are the user's. The records about them
// stay too. Otherwise a certlet that is installed later would sign with such a key as if it had no policy and no revocations.
type left struct {
	book    *trust.Book
	secrets sets.Set[string]
	// cas has, by its pki.ID, where each CA that certlet knows has its key.
	cas map[string]string
	// guards has, for each credential whose policy binds a key that stays, where that key is.
	guards map[string]string
	// leaked is where some key is that certlet revoke has named, or empty.
	leaked string
}

func (p *Plan) findLeft(ctx context.Context) (*left, error) {
	l := &left{
		book:    trust.NewOfflineBook(clock.RealClock{}),
		secrets: sets.New[string](),
		cas:     map[string]string{},
		guards:  map[string]string{},
	}
	if !p.keys {
		return l, nil
	}
	var err error
	if l.book, err = p.namespace.Book(ctx); err != nil {
		return nil, err
	}
	for _, ca := range l.book.CAs.All() {
		if ca.InVault && !ca.Made {
			l.cas[ca.ID] = "its key in Vault"
		}
	}
	err = p.namespace.EachSecret(ctx, "", func(secret *corev1.Secret) {
		if !metav1.HasLabel(secret.ObjectMeta, names.ManagedLabel) || stepForSecret(secret, true).action != Delete {
			l.add(ctx, secret)
		}
	})
	return l, err
}

// add notes a Secret that stays.
func (l *left) add(ctx context.Context, secret *corev1.Secret) {
	place := "Secret " + secret.Name
	l.secrets.Insert(secret.Name)
	if stored := storage.ReadTLS(secret); stored.Pair != nil && l.book.Distrust(ctx).Leaked(ctx, stored.Cert.PublicKey) {
		l.leaked = place
	}
	for _, ca := range storage.CAsWithKeys(secret) {
		if _, isKnown := l.book.CAs.Get(ctx, trust.CA{ID: pki.ID(ca)}); isKnown {
			l.cas[pki.ID(ca)] = place
		}
		above := []string{pki.KeyFingerprint(ca.PublicKey), hex.EncodeToString(ca.AuthorityKeyId)}
		for _, credential := range slices.Concat(l.book.GuardsOver(ctx, above), strings.Fields(secret.Annotations[names.PolicyFromAnnotation])) {
			l.guards[credential] = place
		}
	}
}

// subjectOf names the key or credential for whose sake a record must stay. It returns "" if there is none, or if the Secret is no
// record.
func (l *left) subjectOf(ctx context.Context, secret *corev1.Secret) string {
	name := trust.OriginalName(secret)
	if kind, _ := records.OfSecret(name); kind.Purge != records.PurgeWithItsKey {
		return ""
	}
	switch {
	case records.Key.Matches(name):
		return l.cas[records.Key.Trim(name)]
	case records.CRL.Matches(name):
		return l.cas[records.CRL.Trim(name)]
	case records.Guard.Matches(name):
		guard, _ := l.book.Guards.Named(ctx, name)
		return l.guardedBy(ctx, guard.Credential)
	case records.Binding.Matches(name):
		binding, _ := l.book.Bindings.Named(ctx, name)
		return l.guardedBy(ctx, slices.Concat(binding.Credentials, binding.Inherited)...)
	}
	// The other records can be about any key.
	if l.leaked == "" && len(l.cas) > 0 {
		return slices.Min(slices.Collect(maps.Values(l.cas)))
	}
	return l.leaked
}

// guardedBy returns something that stays, and that the policy of one of these credentials binds. It returns "" if there is nothing.
func (l *left) guardedBy(ctx context.Context, credentials ...string) string {
	for _, credential := range credentials {
		guard, _ := l.book.Guards.Get(ctx, trust.Guard{Credential: credential})
		kind, name, _ := strings.Cut(credential, "/")
		switch {
		case !guard.Stated || policy.Lifts(guard.Policy):
		case kind != "Secret" || l.secrets.Has(name):
			return kind + " " + name
		case l.guards[credential] != "":
			return l.guards[credential]
		}
	}
	return ""
}
