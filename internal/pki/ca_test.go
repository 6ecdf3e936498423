package pki

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"testing"
	"time"
)

func TestAnyKeySignsAnyOther(t *testing.T) {
	for _, caKey := range []KeyType{rsa2048, P256, ed} {
		root := must(caRequest("root", 365*day).SelfSign(newKey(caKey), URLs{}, now))
		for _, leafKey := range []KeyType{rsa2048, P256, ed} {
			r := leafRequest()
			r.Key, r.KeyUsage = leafKey, x509.KeyUsageDigitalSignature|x509.KeyUsageKeyEncipherment
			leaf := issue(asCA(root), r)
			if err := leaf.Verify(root.Roots, now); err != nil || len(leaf.Chain) > 0 {
				t.Errorf("%s signs %s: a chain of %d, %v", caKey, leafKey, len(leaf.Chain), err)
			}
			if got := leaf.Cert.KeyUsage&x509.KeyUsageKeyEncipherment != 0; got != (leafKey == rsa2048) {
				t.Errorf("%s: key encipherment is %t", leafKey, got)
			}
		}
	}
}

func TestCAChainInAnyOrder(t *testing.T) {
	top := newRoot("root", 365*day)
	middle := issue(asCA(top), caRequest("intermediate", 200*day))
	root, own, stranger := top.Cert, middle.Cert, newRoot("root", 999*day).Cert
	expired := must(asCA(top).Issue(caRequest("intermediate", time.Hour), middle.Key.Public(), URLs{}, now)).Cert
	type certs = []*x509.Certificate
	for name, c := range map[string]struct {
		crt, ca  certs
		wantRoot *x509.Certificate
	}{
		"in order":             {certs{own, root}, nil, root},
		"reversed":             {certs{root, own}, nil, root},
		"root in ca.crt":       {certs{own}, certs{root}, root},
		"repeats and namesake": {certs{stranger, own, own}, certs{stranger, root, own}, root},
		"renewed with its key": {certs{expired, own, root}, nil, root},
		"no root":              {certs{own}, nil, own},
	} {
		leaf := issue(must(ParseCA(keyPEM(middle), EncodeCertificates(c.crt...), EncodeCertificates(c.ca...))), leafRequest())
		if !sameCerts(leaf.Chain, own) || !sameCerts(leaf.Roots, c.wantRoot) {
			t.Errorf("%s: a wrong chain of %d, or the wrong root %s", name, len(leaf.Chain), leaf.Roots[0].Subject)
		}
	}
}

func TestUnusableCASaysWhy(t *testing.T) {
	root := newRoot("root", 30*day)
	ca, cert := asCA(root), EncodeCertificates(root.Cert)
	noCertSign := caRequest("x", day)
	noCertSign.KeyUsage = x509.KeyUsageDigitalSignature
	outlives := must(caRequest("intermediate", 60*day).template(caRequest("intermediate", 0).Subject, rsaKey().Public(), URLs{}, now))
	underExpired := asCA(&Pair{Key: rsaKey(), Cert: must(sign(outlives, root.Cert, root.Key)), Roots: root.Roots})
	parse := func(key, crt, roots []byte) error {
		_, err := ParseCA(key, crt, roots)
		return err
	}
	for want, err := range map[string]error{
		"does not match":         parse(keyPEM(newRoot("other", day)), cert, nil),
		"tls.key holds no":       parse(nil, cert, nil),
		"tls.crt holds no":       parse(keyPEM(root), nil, nil),
		"ca.crt holds no":        parse(keyPEM(root), cert, []byte("x")),
		"limit of 256":           parse(keyPEM(root), cert, bytes.Repeat(cert, maxCACertificates)),
		"CA:TRUE":                asCA(issue(ca, leafRequest())).Check(now),
		"keyCertSign":            asCA(issue(ca, noCertSign)).Check(now),
		"CA certificate expired": ca.Check(root.Cert.NotAfter),
		"chain expired":          underExpired.Check(now.Add(40 * day)),
		"not valid until":        ca.Check(now.Add(-time.Hour)),
	} {
		wantError(t, "CA", err, want)
	}
	if err := ca.Check(now); err != nil {
		t.Error(err)
	}
}

func TestLeafEndsWithItsCA(t *testing.T) {
	ca, r := asCA(newRoot("root", 30*day)), leafRequest()
	cert := issue(ca, r).Cert
	if !cert.NotAfter.Equal(ca.End) || r.Differs(cert, ca.End) != "" {
		t.Errorf("ends at %v and differs in %q; the CA ends at %v", cert.NotAfter, r.Differs(cert, ca.End), ca.End)
	}
	if got := r.Differs(cert, ca.End.Add(day)); got != "duration" {
		t.Errorf("once the CA lasts longer, differs in %q", got)
	}
}

func TestCAKeepsToItsConstraints(t *testing.T) {
	r := caRequest("root", 365*day)
	r.Constraints.Permitted.DNS = []string{"example.org"}
	_, err := asCA(must(r.SelfSign(newKey(P256), URLs{}, now))).Issue(leafRequest(), newKey(P256).Public(), URLs{}, now)
	wantError(t, "another domain", err, "would not verify")
}

// forger signs with another key than the one that it shows.
type forger struct {
	crypto.Signer
	shown crypto.PublicKey
}

func (f forger) Public() crypto.PublicKey { return f.shown }

func TestARootIssuesNothingThatWouldNotVerify(t *testing.T) {
	for name, spoil := range map[string]func(*CA, *Request){
		"another key":       func(ca *CA, _ *Request) { ca.Key = newKey(P256) },
		"a false signature": func(ca *CA, _ *Request) { ca.Key = forger{newKey(P256), ca.Key.Public()} },
		"another root":      func(ca *CA, _ *Request) { ca.Roots = newRoot("root", day).Roots },
		"not a CA":          func(ca *CA, _ *Request) { ca.Cert.IsCA = false },
		"not valid yet":     func(ca *CA, _ *Request) { ca.Cert.NotBefore = now.Add(time.Hour) },
		"over at once":      func(_ *CA, r *Request) { r.Lifetime = Backdate / 2 },
	} {
		ca, r := asCA(newRoot("root", 365*day)), leafRequest()
		spoil(ca, r)
		if _, err := ca.Issue(r, newKey(P256).Public(), URLs{}, now); err == nil {
			t.Errorf("%s: it issued a certificate", name)
		}
	}
}

func TestSerialsDoNotRepeat(t *testing.T) {
	ca, seen := asCA(newRoot("root", 365*day)), map[string]bool{}
	for range 500 {
		seen[issue(ca, leafRequest()).Cert.SerialNumber.String()] = true
	}
	if len(seen) != 500 {
		t.Errorf("500 certificates have %d serials", len(seen))
	}
}
