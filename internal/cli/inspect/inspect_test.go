package inspect

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/certlet/certlet/internal/pki"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newCA(name string) *pki.CA {
	request := pki.Request{Subject: pki.SubjectOf(name), IsCA: true, Lifetime: 1000 * time.Hour, Key: pki.P256}
	request.KeyUsage = x509.KeyUsageCertSign | x509.KeyUsageCRLSign
	pair := must(request.SelfSign(must(pki.P256.Generate()), pki.URLs{}, now))
	return must(pki.ParseCA(must(pki.EncodeKey(pair.Key, false)), pki.EncodeCertificates(pair.Cert), nil))
}

func newLeaf(ca *pki.CA, commonName string) *pki.Pair {
	key := must(pki.P256.Generate())
	request := &pki.Request{Subject: pki.SubjectOf(commonName), DNSNames: []string{"web.test"}, Lifetime: 10 * time.Hour, Key: pki.P256}
	pair := must(ca.Issue(request, key.Public(), pki.URLs{}, now))
	pair.Key = key
	return pair
}

func TestFiles(t *testing.T) {
	ca, impostor := newCA("root"), newCA("root")
	leaf := newLeaf(ca, "web")
	root, cert, key := pki.EncodeCertificates(ca.Cert), pki.EncodeCertificates(leaf.Cert), must(pki.EncodeKey(leaf.Key, false))
	entries := []x509.RevocationListEntry{{SerialNumber: leaf.Cert.SerialNumber, RevocationTime: now}}
	crl := must(ca.SignCRL(entries, big.NewInt(1), now, time.Hour))
	emptyCRL := pki.EncodeCRLs(must(ca.SignCRL(nil, big.NewInt(1), now, time.Hour)))
	forged := bytes.Clone(crl.Raw)
	forged[len(forged)-1]++
	b64 := base64.StdEncoding.EncodeToString
	all := slices.Concat(key, cert, root)

	for _, c := range []struct {
		name          string
		file          []byte
		later         time.Duration
		want, problem string
	}{
		{name: "DER", file: ca.Cert.Raw, want: "a root CA"},
		{name: "CRLF and text", file: []byte(strings.ReplaceAll("hello\n"+string(all), "\n", "\r\n")), want: "key of certificate 1"},
		{name: "UTF-16", file: must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(all)), want: "key of certificate 1"},
		{name: "root first", file: slices.Concat(root, cert), want: "Verifies:    yes, up to"},
		{name: "expired", file: all, later: 11 * time.Hour, problem: "certificate 1 does not verify: it expired"},
		{name: "not yet valid", file: all, later: -time.Hour, problem: "it is not valid until"},
		{name: "a root of the same name", file: slices.Concat(cert, pki.EncodeCertificates(impostor.Cert)), problem: "not to a root that comes"},
		{name: "another's key", file: slices.Concat(must(pki.EncodeKey(impostor.Key, true)), cert, root), problem: "matches no certificate"},
		{name: "cut short", file: slices.Concat(root, cert[:200]), problem: "cut short"},
		{name: "damaged key", file: slices.Concat(root, key[:100]), problem: "cut short"},
		{name: "CRL in DER", file: crl.Raw, want: "serial " + pki.Serial(leaf.Cert)},
		{name: "revoked", file: slices.Concat(all, pki.EncodeCRLs(crl)), problem: "certificate 1 is revoked"},
		{name: "lapsed CRL", file: slices.Concat(all, emptyCRL), later: 2 * time.Hour, want: "Revoked:     not known", problem: "lapsed"},
		{
			name: "forged CRL", file: slices.Concat(all, pki.EncodeCRLs(must(x509.ParseRevocationList(forged)))),
			want: "Revoked:     not known", problem: "wrong signature",
		},
		{name: "control characters", file: slices.Concat(pki.EncodeCertificates(newLeaf(ca, "a\x1b[2Jb").Cert), root), want: "CN=a [2Jb"},
		{
			name: "manifest", want: "tls.key\n    The private key of certificate 1 (not shown)\n  ca.crt",
			file: fmt.Appendf(nil, "{kind: Secret, metadata: {name: a}, data: {ca.crt: %q, tls.crt: %q, tls.key: %q}}",
				b64(root), b64(cert), b64(key)),
		},
		{
			name: "a manifest that is not YAML", want: "It was only searched for certificates, and no key was checked",
			file: fmt.Appendf(nil, "apiVersion: v1\nkind: Secret\ndata:\n\tca.crt: %s\n\ttls.key: %s\n", b64(root), b64(key)),
		},
		{
			name: "PEM where base64 belongs", problem: "ca.crt is not valid base64",
			file: fmt.Appendf(nil, "{kind: Secret, metadata: {name: a}, data: {ca.crt: %q}}", root),
		},
		{
			name: "a ca.crt with no certificate", problem: "ca.crt holds no certificate",
			file: []byte("{kind: ConfigMap, metadata: {name: a}, data: {ca.crt: /etc/ssl/ca.pem}}"),
		},
		{
			name: "a kubeconfig with damaged roots", problem: "certificate-authority-data is not valid base64",
			file: fmt.Appendf(nil, "kind: Config\nclusters: [{name: a, cluster: {certificate-authority-data: é%s}}]", b64(root)),
		},
		{
			name: "kubeconfig", want: "Not shown: the token of user ci",
			file: fmt.Appendf(nil, "kind: Config\nclusters: [{name: a, cluster: {certificate-authority-data: %q}}]\n"+
				"users: [{name: ci, user: {token: sesame, client-certificate-data: %q, client-key-data: %q}}]", b64(root), b64(cert), b64(key)),
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			subjects := must(FromFile("f", bytes.NewReader(c.file), nil))
			judge := &Judge{Now: now.Add(c.later)}
			text, problems := judge.Report(t.Context(), subjects[0])
			said := strings.Join(problems, "; ")
			if !strings.Contains(text, c.want) || !strings.Contains(said, c.problem) || (said == "") != (c.problem == "") {
				t.Errorf("want %q and the problem %q, got the problems %q and:\n%s", c.want, c.problem, said, text)
			}
			if strings.Contains(text+said, "sesame") || strings.Contains(text+said, strings.Split(string(key), "\n")[1]) {
				t.Errorf("a secret is shown:\n%s", text)
			}
		})
	}
}

func TestEveryPKCS12ProfileIsOpened(t *testing.T) {
	leaf := newLeaf(newCA("root"), "web")
	for profile := range pki.PKCS12Profiles {
		password := "sesame"
		if profile == pki.PasswordlessProfile {
			password = ""
		}
		store := readPart(must(leaf.PKCS12(profile, password)), []string{"wrong", "sesame"})
		if len(store.certificates) != 1 || !pki.SameKey(store.key, leaf.Key.Public()) {
			t.Errorf("%s: the keystore gives %+v", profile, store)
		}
		roots := readPart(must(pki.PKCS12TrustStore(leaf.Roots, profile, password)), []string{"wrong", "sesame"})
		if len(roots.certificates) != 1 || !roots.isTrusted {
			t.Errorf("%s: the trust store gives %+v", profile, roots)
		}
	}
}

func TestAServerCannotVouchForItself(t *testing.T) {
	ca := newCA("root")
	served := FromServer("web.test:443", "web.test", []*x509.Certificate{newLeaf(ca, "web").Cert, ca.Cert})
	if _, problems := (&Judge{Now: now}).Report(t.Context(), served); len(problems) != 1 {
		t.Errorf("with no roots, the problems are %q", problems)
	}
	if _, problems := (&Judge{Now: now, Roots: []*x509.Certificate{ca.Cert}}).Report(t.Context(), served); len(problems) != 0 {
		t.Errorf("with its root, the problems are %q", problems)
	}
}
