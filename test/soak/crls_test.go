package soak

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/test/rig"
)

// revocations is what the watcher knows of them.
type revocations struct {
	// asked are the certificates whose revocation was requested.
	asked []*x509.Certificate
	// listed has the serials in the last list, for each place and CA.
	listed map[string]map[string]bool
	lists  int
}

func decodeCRLs(bundle *corev1.ConfigMap) (lists [][]byte) {
	for block, rest := pem.Decode([]byte(bundle.Data["ca.crl"])); block != nil; block, rest = pem.Decode(rest) {
		lists = append(lists, block.Bytes)
	}
	return lists
}

func serials(list *x509.RevocationList) map[string]bool {
	all := map[string]bool{}
	for _, entry := range list.RevokedCertificateEntries {
		all[entry.SerialNumber.Text(16)] = true
	}
	return all
}

func (w *watcher) askedToRevoke(leaf *x509.Certificate) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.revocations.asked = append(w.revocations.asked, leaf)
}

// sawCRL fails if a list lacks a serial that the one before it in the same place had, unless that certificate has expired.
func (w *watcher) sawCRL(place string, der []byte) {
	list, err := x509.ParseRevocationList(der)
	if err != nil {
		w.team.Errorf("%s: %v", place, err)
		return
	}
	key, now := fmt.Sprintf("%s %x", place, list.AuthorityKeyId), serials(list)
	for serial := range w.revocations.listed[key] {
		// The list's date has a minute's backdating, and the clock may have stepped back.
		if end := w.expiries[serial]; !now[serial] && end.After(list.ThisUpdate.Add(stepBack+time.Minute)) {
			w.team.Errorf("list %d of %s in %s has lost serial %s, which is valid until %s", list.Number, list.Issuer, place, serial, end)
		}
	}
	w.revocations.listed[key] = now
	w.revocations.lists++
}

// allRevoked fails unless each request for a certificate of corp or Vault has taken effect. Those of the built-in CA may be refused.
func (c *campaign) allRevoked() error {
	published, corp := map[string]bool{}, c.team.Pair("corp").Leaf
	for _, der := range decodeCRLs(c.team.ConfigMap("trust")) {
		if list := rig.Must(x509.ParseRevocationList(der)); list.CheckSignatureFrom(corp) == nil {
			maps.Copy(published, serials(list))
		}
	}
	c.watcher.mu.Lock()
	asked := slices.Clone(c.watcher.revocations.asked)
	c.watcher.mu.Unlock()
	for _, leaf := range asked {
		serial, signer := leaf.SerialNumber.Text(16), leaf.Issuer.CommonName
		if c.clock.now().Before(leaf.NotAfter) && (signer == "corp" && !published[serial] || signer == "Vault root" && !c.vault.Revoked(leaf)) {
			return fmt.Errorf("serial %s of %s, for %s, is not revoked", serial, signer, leaf.DNSNames)
		}
	}
	return nil
}
