package trust

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

// CopyOf returns a copy of one of certlet's records under a name of its own. Applying the copy overwrites nothing.
func CopyOf(record *corev1.Secret) *corev1.Secret {
	copied := record.DeepCopy()
	content := slices.Concat([]byte(record.Name), record.Data[names.StateKey], record.Data[names.CRLKey])
	if record.Name == records.Ledger {
		content = fmt.Append(content, record.Data)
	}
	copied.Name = records.Copy.Name(names.Hash(content))
	metav1.SetMetaDataAnnotation(&copied.ObjectMeta, names.CopyOfAnnotation, record.Name)
	return copied
}

// OriginalName returns the name of a Secret or, if the Secret is a copy of a record, the name of that record.
func OriginalName(secret *corev1.Secret) string {
	if records.Copy.Matches(secret.Name) {
		return secret.Annotations[names.CopyOfAnnotation]
	}
	return secret.Name
}

// Read learns whatever one of certlet's Secrets shows, and returns the names of the records that this is about. It reads
// the records themselves, copies of them, and the other Secrets from which a lost record can be rebuilt. Earlier releases
// stored only the last kind, so this is also how their data is migrated.
func (b *Book) Read(secret *corev1.Secret) (about []string) {
	name := OriginalName(secret)
	switch shelf := b.shelfOf(name); {
	case b.Guards.holds(name) && name != secret.Name:
		return b.readRestoredGuard(name, secret)
	case shelf != nil && shelf.read(name, secret):
		return []string{name}
	case b.states == nil && records.IssuerState.Matches(secret.Name):
		b.offlineStates[secret.Name] = storage.ReadState[issuerState](secret)
		return nil
	case name == records.Ledger:
		return b.readLedger(secret)
	case records.CRL.Matches(name):
		return b.readCRL(records.CRL.Trim(name), secret)
	case records.Revocation.Matches(name):
		return b.readRevocationRequest(secret)
	}
	return b.readCompromised(secret)
}

func (b *Book) learnCA(facts CA) []string {
	b.CAs.Learn(facts)
	return []string{b.CAs.Name(facts)}
}

// readRestoredGuard dates a policy from a backup before any other, since of two policies the live one stands.
func (b *Book) readRestoredGuard(name string, secret *corev1.Secret) []string {
	guard, readable := b.Guards.decode(name, secret)
	if !readable {
		return nil
	}
	guard.Since = time.Time{}
	b.Guards.Learn(guard)
	return []string{name}
}

// readLedger reads, for each root's ID, when its last leaf expires.
func (b *Book) readLedger(ledger *corev1.Secret) (about []string) {
	for id, text := range ledger.Data {
		lastLeaf, err := time.Parse(time.RFC3339, string(text))
		if err == nil && b.clock.Now().Before(lastLeaf) {
			about = append(about, b.learnCA(CA{ID: id, LastLeaf: lastLeaf.UTC()})...)
		}
	}
	return about
}

func (b *Book) readCRL(id string, secret *corev1.Secret) []string {
	list, err := storage.ReadRevocationList(secret)
	if err != nil {
		// Whoever needs the list signs it anew from the record, or reports that it cannot.
		return nil
	}
	facts := CA{ID: id, CRLNumber: list.Number.Int64()}
	for i, entry := range list.RevokedCertificateEntries {
		facts.Revoked = append(facts.Revoked, RevocationOf(entry, time.Unix(list.Expiries[i], 0)))
	}
	return b.learnCA(facts)
}

// readRevocationRequest bars the key as soon as the request is there, so that no sync certifies it before the request's turn.
func (b *Book) readRevocationRequest(secret *corev1.Secret) []string {
	request := storage.ReadRevocationRequest(secret)
	if request == nil || request.Certificate.Certificate == nil {
		return nil
	}
	facts := leaksWith(Leak{Key: pki.KeyFingerprint(request.Certificate.PublicKey), Until: request.Certificate.NotAfter})
	b.leaks.Learn(facts)
	return []string{b.leaks.Name(facts)}
}

// readCompromised reads the ID that a root's Secret keeps of the last root that was declared compromised. On an
// intermediate the annotation may repeat what a signer has said, which must not enter a record.
func (b *Book) readCompromised(secret *corev1.Secret) []string {
	id := secret.Annotations[names.CompromisedAnnotation]
	if id == "" || storage.Signer(secret.Annotations[names.SignerAnnotation]) != storage.SelfSigned {
		return nil
	}
	successor, err := pki.ParseCertificates(secret.Data[corev1.TLSCertKey])
	if _, notAnID := hex.DecodeString(id); err != nil || notAnID != nil {
		return nil
	}
	if b.CA(context.Background(), id).IsCompromised() {
		return nil
	}
	// The compromised root is not at hand, so its successor's expiry stands in for its own.
	roots := pki.ParseHistory(secret.Data[names.HistoryKey], successor[0]).Roots(successor[0])
	first := roots[len(roots)-1]
	return b.learnCA(CA{ID: id, Secrets: []string{secret.Name}, CompromisedUntil: successor[0].NotAfter, TakesAllBefore: first.NotBefore})
}
