package pki

import (
	"crypto/x509"
	"errors"
	"math/big"
	"testing"
)

func TestAnImpliedUsageIsGivenButNotDemanded(t *testing.T) {
	plain, implied, demanded := caRequest("a", day), caRequest("a", day), caRequest("a", day)
	implied.ImpliedUsage = x509.KeyUsageCRLSign
	demanded.KeyUsage |= x509.KeyUsageCRLSign
	without, with := must(plain.SelfSign(newKey(P256), URLs{}, now)), must(implied.SelfSign(newKey(P256), URLs{}, now))
	for name, c := range map[string]struct {
		request *Request
		stored  *Pair
		want    string
	}{
		"a CA from before stays":    {implied, without, ""},
		"a new one has the usage":   {demanded, with, ""},
		"asking for it reissues":    {demanded, without, "usages"},
		"ruling it out does so too": {plain, with, "usages"},
	} {
		if got := c.request.Differs(c.stored.Cert, c.stored.Cert.NotAfter); got != c.want {
			t.Errorf("%s: differs in %q, want %q", name, got, c.want)
		}
	}
	if _, err := asCA(without).SignCRL(nil, big.NewInt(1), now, day); !errors.Is(err, ErrNoCRLSign) {
		t.Errorf("a CA without the usage signs a CRL: %v", err)
	}
}

func TestEachTypeOfKeySignsACRL(t *testing.T) {
	for _, keyType := range []KeyType{P256, rsa2048, ed} {
		r := caRequest("a", 365*day)
		r.Key, r.ImpliedUsage = keyType, x509.KeyUsageCRLSign
		ca := asCA(must(r.SelfSign(newKey(keyType), URLs{}, now)))
		revoked, other := issue(ca, leafRequest()).Cert, issue(ca, leafRequest()).Cert
		entries := []x509.RevocationListEntry{{SerialNumber: revoked.SerialNumber, RevocationTime: now}}
		list := DecodeCRLs(EncodeCRLs(must(ca.SignCRL(entries, big.NewInt(1), now, day))))[0]
		if err := list.CheckSignatureFrom(ca.Cert); err != nil || !Revokes(list, revoked) || Revokes(list, other) {
			t.Errorf("%s: %v, with the entries %v", keyType, err, list.RevokedCertificateEntries)
		}
		if !ListOf(list, ca.Cert) || ListOf(list, newRoot("a", day).Cert) {
			t.Errorf("%s: the list is not told from that of another CA of the same name", keyType)
		}
	}
}

func TestParseRevocationReason(t *testing.T) {
	for text, want := range map[string]RevocationReason{
		"unspecified": 0, "keyCompromise": 1, "KEY_COMPROMISE": 1, " cessation of operation": 5, "certificateHold": -1, "1": -1, "": -1,
	} {
		if got, known := ParseRevocationReason(text); known != (want >= 0) || known && got != want {
			t.Errorf("%q: got %d, %t", text, got, known)
		}
	}
}
