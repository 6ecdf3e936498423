package authority

import (
	"context"
	"crypto/x509"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

// Trust is what a ca Issuer has published. It outlives the CA's Secret, which
// lets the old roots overlap with the new when that Secret is replaced.
type Trust struct {
	// CA is the pki.ID of the certificate that signs, and Current are its roots.
	CA          string    `json:"ca"`
	Current     []pki.DER `json:"roots"`
	Compromised string    `json:"compromised,omitempty"`
	// Replaced are roots of earlier CAs, whose keys are gone.
	Replaced []pki.Retired `json:"replaced,omitempty"`
	// LeavesMoveAt is when leaves of those are reissued.
	LeavesMoveAt time.Time `json:"leavesMoveAt,omitzero"`
}

func trustIn(ca *CA) Trust {
	return Trust{CA: pki.ID(ca.Cert), Current: encode(ca.Roots), Compromised: ca.Compromised}
}

func encode(certs []*x509.Certificate) (all []pki.DER) {
	for _, cert := range certs {
		all = append(all, pki.DER{Certificate: cert})
	}
	return all
}

func (t Trust) current() (roots []*x509.Certificate) {
	for _, root := range t.Current {
		roots = append(roots, root.Certificate)
	}
	return roots
}

// Roots returns all that the Issuer's users must trust, the newest first.
func (t Trust) Roots() []*x509.Certificate { return pki.History(t.Replaced).Roots(t.current()...) }

func (t Trust) covers(ca *CA) bool {
	return t.CA == pki.ID(ca.Cert) && t.Compromised == ca.Compromised && slices.EqualFunc(t.current(), ca.Roots, (*x509.Certificate).Equal)
}

// Follow returns the Trust that goes with ca. If ca shares no root with t, its
// Secret was replaced: leaves wait for propagation, and the old roots stay until
// lastLeaf. A rotation needs neither, since it keeps the old root and cross-signs.
func (t Trust) Follow(ca *CA, now time.Time, propagation time.Duration, lastLeaf func() time.Time) Trust {
	next := trustIn(ca)
	if ca.Compromised != "" && ca.Compromised != t.Compromised {
		return next
	}
	roots := ids(ca.Roots)
	kept := func(root *x509.Certificate) bool { return roots[pki.ID(root)] }
	next.Replaced, next.LeavesMoveAt = slices.Clone(t.Replaced), t.LeavesMoveAt
	shared := len(slices.DeleteFunc(t.current(), func(root *x509.Certificate) bool { return !kept(root) }))
	// A recalled Trust does not know which of its roots were replaced, so any that ca lacks was.
	if shared < len(t.Current) && (shared == 0 || t.CA == "") {
		next.LeavesMoveAt = now.Add(propagation).UTC().Round(time.Second)
		last := lastLeaf()
		until := dates.Latest(last, next.LeavesMoveAt.Add(minOverlap))
		for _, root := range t.Current {
			// A Secret that is replaced again and again must not add roots that have signed nothing.
			if len(next.Replaced) < pki.MaxHistory || !last.IsZero() {
				next.Replaced = append(next.Replaced, pki.Retired{Root: root, Until: dates.Earliest(until, root.NotAfter).UTC()})
			}
		}
	}
	next.Replaced = slices.DeleteFunc(next.Replaced, func(r pki.Retired) bool { return kept(r.Root.Certificate) })
	return next.Prune(now)
}

// Prune drops the replaced roots whose time is up.
func (t Trust) Prune(now time.Time) Trust {
	t.Replaced = slices.DeleteFunc(slices.Clone(t.Replaced), func(r pki.Retired) bool { return !now.Before(r.Until) })
	if len(t.Replaced) == 0 {
		t.Replaced, t.LeavesMoveAt = nil, time.Time{}
	}
	return t
}

// NextPrune returns when Prune next has work, or the zero time.
func (t Trust) NextPrune() (next time.Time) {
	for _, r := range t.Replaced {
		next = dates.Earliest(next, r.Until)
	}
	return next
}

// LastLeafOf returns when the last of an Issuer's stored certificates expires that depends on the current roots of t.
func (d *Directory) LastLeafOf(ctx context.Context, issuer string, t Trust) (last time.Time) {
	for _, secret := range d.leaves(ctx, issuer) {
		certs, err := pki.ParseCertificates(secret.Data[corev1.TLSCertKey])
		if err != nil || !certs[0].NotAfter.After(last) {
			continue
		}
		top := certs[len(certs)-1]
		if slices.ContainsFunc(t.current(), func(root *x509.Certificate) bool { return root.Equal(top) || pki.SignedBy(top, root) }) {
			last = certs[0].NotAfter
		}
	}
	return last
}

// Recall rebuilds an Issuer's lost Trust from what its leaves were last given.
func (d *Directory) Recall(ctx context.Context, issuer string) Trust {
	var roots []*x509.Certificate
	for _, secret := range d.leaves(ctx, issuer) {
		// A Secret that no Certificate keeps current may hold roots that were dropped since.
		keeper := d.objects.Get(ctx, objects.ID{Kind: objects.Certificate, Name: secret.Annotations[names.CertificateNameAnnotation]})
		kept := keeper != nil && keeper.Certificate != nil && keeper.Certificate.SecretName == secret.Name
		if kept && storage.Signer(secret.Annotations[names.SignerAnnotation]).IsCA() {
			given, _ := pki.ParseCertificates(secret.Data[names.CAKey])
			roots = pki.Canonical(append(roots, given...))
		}
	}
	return Trust{Current: encode(roots)}
}
