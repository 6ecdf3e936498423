package rollouts

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"math/big"
	"testing"
	"time"

	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/pods"
	"github.com/certlet/certlet/internal/storage"
)

func TestWhenCRLsCountAsChanged(t *testing.T) {
	const day = 24 * time.Hour
	start := time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	newCA := func() *pki.CA {
		key, err := pki.P256.Generate()
		if err != nil {
			t.Fatal(err)
		}
		request := pki.Request{Subject: pkix.Name{CommonName: "ca"}.ToRDNSequence(), Lifetime: 365 * day, IsCA: true, Key: pki.P256}
		root, err := request.SelfSign(key, pki.URLs{}, start)
		if err != nil {
			t.Fatal(err)
		}
		return &pki.CA{Key: key, Cert: root.Cert}
	}
	signed := func(ca *pki.CA, at time.Duration, serials ...int64) string {
		var entries []x509.RevocationListEntry
		for _, serial := range serials {
			entries = append(entries, x509.RevocationListEntry{SerialNumber: big.NewInt(serial), RevocationTime: start})
		}
		list, err := ca.SignCRL(entries, big.NewInt(int64(at)), start.Add(at), 30*day)
		if err != nil {
			t.Fatal(err)
		}
		return string(pki.EncodeCRLs(list))
	}
	a, b := newCA(), newCA()
	first := signed(a, 0, 1)

	for name, c := range map[string]struct {
		running, current string
		at               time.Duration
		restart          bool
	}{
		"signed anew":                    {first, signed(a, 14*day, 1), 20*day - time.Second, false},
		"the pods' copy would lapse":     {first, signed(a, 14*day, 1), 20 * day, true},
		"there is no newer one":          {first, first, 29 * day, false},
		"an entry more":                  {first, signed(a, day, 1, 2), day, true},
		"an entry less":                  {first, signed(a, day), day, true},
		"another entry":                  {first, signed(a, day, 2), day, true},
		"another CA of that name":        {first, signed(b, day, 1), day, true},
		"a CA more":                      {first, first + signed(b, day), day, true},
		"another order":                  {first + signed(b, 0), signed(b, 7*day) + signed(a, 7*day, 1), 7 * day, false},
		"the first of two would lapse":   {first + signed(b, 5*day), signed(a, 14*day, 1) + signed(b, 19*day), 20 * day, true},
		"beside one that is not renewed": {first + signed(b, 0), first + signed(b, 14*day), 20 * day, true},
	} {
		w := workload{uses: []use{{Kind: pods.Secret, Name: "s"}}, running: digests{"secret/s/ca.crl": digest([]byte(c.running))}}
		content, changed := w.compare(t.Context(), start.Add(c.at), func(use) (storage.Data, bool) {
			return storage.Data{"ca.crl": []byte(c.current)}, true
		})
		// Without a restart, the record must go on describing what the pods have.
		if (len(changed) > 0) != c.restart || !c.restart && content["secret/s/ca.crl"] != w.running["secret/s/ca.crl"] {
			t.Errorf("%s: got %v, with changes in %v", name, content, changed)
		}
	}
}
