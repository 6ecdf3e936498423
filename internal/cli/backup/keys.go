package backup

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/issuer/rotation"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
)

// keys finds the Secrets whose keys certlet signs or has signed with, whatever has become of the objects that named them.
type keys struct {
	book *trust.Book
	// named are the Secrets that a record names, and the words in the specs that cannot be parsed.
	named sets.Set[string]
	// signers are the IDs of the CAs that have signed. found are those of the CAs whose keys the backup has.
	signers, found sets.Set[string]
}

func findKeys(ctx context.Context, n *status.Namespace, all status.Objects) (*keys, error) {
	k := &keys{
		book:    trust.NewOfflineBook(clock.RealClock{}),
		named:   sets.New[string](),
		signers: sets.New[string](),
		found:   sets.New[string](),
	}
	err := n.EachSecret(ctx, names.ManagedLabel, func(secret *corev1.Secret) {
		k.book.Read(secret)
		// An earlier release shows its CAs only in the certificates and in the state of its Issuers.
		if signer := storage.Signer(secret.Annotations[names.SignerAnnotation]); signer.IsCA() {
			k.signers.Insert(signer.CAID())
		}
		if published := rotation.ReadTrust(secret); published != nil {
			k.signers.Insert(published.CA)
		}
	})
	if err != nil {
		return nil, err
	}
	for _, ca := range k.book.CAs.All() {
		k.signers.Insert(ca.ID)
	}
	for _, binding := range k.book.Bindings.All() {
		k.addCredentials(all, binding)
	}

	err = n.EachConfigMap(ctx, names.KindLabel, func(cm *corev1.ConfigMap) {
		if objects.FromConfigMap(cm).Invalid != nil {
			k.named.Insert(secretName.FindAllString(cm.Data[names.SpecKey], -1)...)
		}
	})
	return k, err
}

var secretName = regexp.MustCompile(`[a-z0-9][a-z0-9.-]*`)

// addCredentials adds what an Issuer has used, if its spec cannot tell that now.
func (k *keys) addCredentials(all status.Objects, binding trust.Binding) {
	if obj := all[objects.ParseID(binding.Subject, objects.Issuer)]; obj == nil || obj.Invalid == nil {
		return
	}
	for _, credential := range binding.Credentials {
		if name, isSecret := strings.CutPrefix(credential, "Secret/"); isSecret {
			k.named.Insert(name)
		}
	}
}

// visit reports whether a Secret must be in the backup for the sake of its key. Call it with every Secret.
func (k *keys) visit(secret *corev1.Secret) bool {
	isSigner := false
	for _, ca := range storage.CAsWithKeys(secret) {
		if k.signers.Has(pki.ID(ca)) {
			k.found.Insert(pki.ID(ca))
			isSigner = true
		}
	}
	_, wasGuarded := k.book.Guards.Get(context.Background(), trust.Guard{Credential: "Secret/" + secret.Name})
	return isSigner || wasGuarded || k.named.Has(secret.Name)
}

// checkComplete fails if an Issuer's CA has leaves, and its key is nowhere in the namespace. An earlier backup may then
// hold the last copy, and this one must not take its place.
func (k *keys) checkComplete(ctx context.Context, all status.Objects, now time.Time) error {
	for _, obj := range all.Sorted() {
		if obj.ID.Kind != objects.Issuer || (obj.Invalid == nil && obj.Issuer.CA == nil) {
			continue
		}
		tenures := k.book.Tenures(ctx, obj.ID.Name)
		present, hasSigned := tenures.Present()
		ca := present.CA
		isNeeded := hasSigned && len(ca.Secrets) > 0 && now.Before(tenures.LastLeaf(present)) && !ca.IsCompromised() && !present.IsDropped()
		if isNeeded && !ca.InVault && ca.Key == "" && !k.found.Has(ca.ID) {
			return fmt.Errorf("the key with which %s has signed cannot be read from Secret %s; restore it from an earlier backup, "+
				"give the Issuer a new CA and let certlet run, or delete the Issuer", obj.ID, strings.Join(ca.Secrets, " or "))
		}
	}
	return nil
}

// addRequest adds what a request to declare a root compromised says of that root. The request itself is left out of the
// backup, since after a restore it would hit the roots that were made later.
func (b *Backup) addRequest(ctx context.Context, secret *corev1.Secret) {
	if storage.Requested(secret) != names.RequestCompromised {
		return
	}
	if root := storage.ReadKeyless(secret); root.IsRoot() {
		for _, facts := range rotation.Stolen(ctx, b.keys.book, secret.Name, root) {
			b.addSecret(b.keys.book.CAs.Copy(facts), nil)
		}
	}
}
