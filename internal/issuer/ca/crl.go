package ca

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/lru"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/internal/daemon/throttle"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/rotation"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
)

// crls signs the CRL of each CA from that CA's record, and stores it.
type crls struct {
	env     issuer.Env
	book    *trust.Book
	stored  *storage.Parser[*storage.RevocationList]
	bundles *rotation.Bundles
	// recalled holds the IDs of the CAs whose records this process has compared with the Bundles.
	recalled *lru.Cache
	// unstored holds the lists that are served for CAs that have no stored list.
	unstored *lru.Cache
}

func newCRLs(env issuer.Env, bundles *rotation.Bundles) *crls {
	return &crls{
		env: env, book: env.Book, stored: storage.NewParser(env.Secrets, storage.ReadRevocationList),
		bundles: bundles, recalled: lru.New(4096), unstored: lru.New(128),
	}
}

// valid returns a CA's list without renewing it, and so needs no key. It returns nil if there is no list, or the list has lapsed.
func (c *crls) valid(ctx context.Context, id string) *storage.RevocationList {
	list, _ := c.stored.Get(ctx, records.CRL.Name(id))
	if list == nil || !c.env.Clock.Now().Before(list.NextUpdate) {
		return nil
	}
	controllers.WakeAt(ctx, list.NextUpdate)
	return list
}

// refresh returns a CA's list, after signing and storing it anew if it is due, or is behind the CA's record.
func (c *crls) refresh(ctx context.Context, ca *pki.CA) (*storage.RevocationList, error) {
	// The Secret is read first, so that the write fails with a conflict if someone stores a newer list meanwhile.
	id := pki.ID(ca.Cert)
	name := records.CRL.Name(id)
	current, err := c.env.Secrets.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	list, unreadable := c.stored.Get(ctx, name)
	if unreadable != nil && controllers.AsProblem(unreadable) == nil {
		return nil, unreadable
	}
	if current != nil && current.Labels[names.ManagedLabel] == "" {
		// The Book sees only the Secrets that have the label.
		c.book.Read(current)
	}

	record := c.recall(ctx, ca.Cert)
	if unreadable != nil && record.CRLNumber <= 1 {
		// The record has never seen this list, and an empty one in its place could let revoked certificates back in.
		return nil, unreadable
	}
	if !c.isCurrent(list, record) {
		if list, err = c.sign(ca, record, list); err != nil {
			return nil, err
		}
		if err := c.store(ctx, name, current, list); err != nil {
			return nil, err
		}
	}
	controllers.WakeAt(ctx, issuer.CRLRenewal(list.RevocationList))
	return list, nil
}

// isCurrent reports whether a list, which may be nil, says all that the record does, and lasts long enough.
func (c *crls) isCurrent(list *storage.RevocationList, record trust.CA) bool {
	now := c.env.Clock.Now()
	if list == nil || list.Number.Int64() < record.CRLNumber || !now.Before(issuer.CRLRenewal(list.RevocationList)) {
		return false
	}
	if c.env.NoNextRun && list.NextUpdate.Before(record.LastLeaf.Truncate(time.Second)) {
		return false
	}
	return !slices.ContainsFunc(record.Revoked, func(r trust.Revocation) bool { return now.Before(r.Until) && !list.Has(r.Serial) })
}

func (c *crls) store(ctx context.Context, name string, current *corev1.Secret, list *storage.RevocationList) error {
	data, err := list.Data()
	if err != nil {
		return err
	}
	next := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}
	if current != nil {
		next.ObjectMeta = *current.ObjectMeta.DeepCopy()
	}
	// Each set of entries counts on its own, so that many revocations in a row are not taken for a fight with another writer.
	write := throttle.Write{Kind: "Secret", Name: name, For: names.Hash(data[names.StateKey])}
	return c.env.Secrets.Write(ctx, write, next)
}

// sign returns the successor of last, which may be nil.
func (c *crls) sign(ca *pki.CA, record trust.CA, last *storage.RevocationList) (*storage.RevocationList, error) {
	now := c.env.Clock.Now()
	// The number comes from the clock, so that the numbers go on rising even after a restore into an empty namespace.
	number := max(now.UnixMilli(), record.CRLNumber+1)
	// RFC 5280 keeps an entry for one list beyond its certificate's end.
	expiredBefore := now
	if last != nil {
		number = max(number, last.Number.Int64()+1)
		expiredBefore = last.ThisUpdate
	}

	var entries []x509.RevocationListEntry
	expiries := []int64{}
	for _, revocation := range record.Revoked {
		if !revocation.Until.Before(expiredBefore) {
			entries = append(entries, revocation.Entry())
			expiries = append(expiries, revocation.Until.Unix())
		}
	}

	lifetime := issuer.CRLLifetime
	if c.env.NoNextRun {
		// Nothing is known to renew the list, and a list that lapses locks every client out.
		lifetime = max(lifetime, record.LastLeaf.Sub(now))
	}
	crl, err := ca.SignCRL(entries, big.NewInt(number), now, lifetime)
	if errors.Is(err, pki.ErrNoCRLSign) {
		return nil, cannotSignCRL(ca.Cert)
	}
	if err != nil {
		return nil, fmt.Errorf("signing a CRL: %w", err)
	}
	return storage.NewRevocationList(crl, expiries), nil
}

func cannotSignCRL(ca *x509.Certificate) error {
	return controllers.Problemf(issuer.CannotRevoke,
		`the CA %q cannot sign a CRL, since %v; reissue it with the usage "crl sign", and the same key`, ca.Subject, pki.ErrNoCRLSign)
}

// inMemory returns a list for a CA that has no stored list. It is kept, so that not every request costs a signature.
func (c *crls) inMemory(ctx context.Context, ca *pki.CA) (*x509.RevocationList, error) {
	record := c.book.CA(ctx, pki.ID(ca.Cert))
	known, _ := c.unstored.Get(record.ID)
	if list, ok := known.(*storage.RevocationList); ok && c.isCurrent(list, record) {
		return list.RevocationList, nil
	}
	list, err := c.sign(ca, record, nil)
	if err != nil {
		return nil, err
	}
	c.unstored.Add(record.ID, list)
	return list.RevocationList, nil
}

// recall returns a CA's record, after adding what the CRLs in Bundles know beyond it. They know more only if both the record
// and the stored list were lost or set back while certlet was not running, so once in a process is enough.
func (c *crls) recall(ctx context.Context, ca *x509.Certificate) trust.CA {
	id := pki.ID(ca)
	record := c.book.CA(ctx, id)
	if _, done := c.recalled.Get(id); done {
		return record
	}

	// A CRL does not say when its certificates expire, but none outlasts the CA's last leaf.
	until := ca.NotAfter
	if !record.LastLeaf.IsZero() {
		until = dates.Earliest(until, record.LastLeaf)
	}
	for _, crl := range c.bundles.CRLs(observe.Ignore(ctx), ca) {
		isNewer := crl.Number != nil && crl.Number.IsInt64() && crl.Number.Int64() > record.CRLNumber
		if !isNewer || !pki.ListSignedBy(crl, ca) {
			continue
		}
		facts := trust.CA{ID: id, CRLNumber: crl.Number.Int64()}
		for _, entry := range crl.RevokedCertificateEntries {
			if !record.HasRevoked(pki.SerialText(entry.SerialNumber)) {
				facts.Revoked = append(facts.Revoked, trust.RevocationOf(entry, until))
			}
		}
		c.book.CAs.Learn(facts)
		klog.FromContext(ctx).Info("Recovered a revocation list from a Bundle", "ca", id, "entries", len(facts.Revoked))
	}
	c.recalled.Add(id, nil)
	return c.book.CA(ctx, id)
}
