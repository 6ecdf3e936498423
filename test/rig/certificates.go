package rig

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/test/programs"
)

// Pair is a TLS Secret as a workload reads it, with none of certlet's code.
type Pair struct {
	tls.Certificate
	Secret *corev1.Secret
}

// ReadPair fails unless the Secret's key matches its certificate.
func ReadPair(secret *corev1.Secret) (*Pair, error) {
	cert, err := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
	return &Pair{Certificate: cert, Secret: secret}, err
}

// Pair waits until a Secret holds a key and its certificate.
func (t *Team) Pair(name string) (pair *Pair) {
	t.Helper()
	t.Eventually(func() (err error) {
		pair, err = ReadPair(t.Secret(name))
		return err
	})
	return pair
}

// Reissued waits until the Secret holds another certificate than old.
func (t *Team) Reissued(old *Pair) (pair *Pair) {
	t.Helper()
	t.Eventually(func() error {
		if pair = t.Pair(old.Secret.Name); pair.Leaf.Equal(old.Leaf) {
			return fmt.Errorf("Secret %s has not been reissued", old.Secret.Name)
		}
		return nil
	})
	return pair
}

// Kept fails the test unless the Secret still holds old's certificate.
func (t *Team) Kept(old *Pair) {
	t.Helper()
	if !t.Pair(old.Secret.Name).Leaf.Equal(old.Leaf) {
		t.Errorf("Secret %s was reissued", old.Secret.Name)
	}
}

// Roots returns the built-in CA's published bundle.
func (t *Team) Roots() []byte { return []byte(t.ConfigMap("certlet-ca-bundle").Data["ca.crt"]) }

// Pool returns exactly the certificates in PEM text.
func Pool(text []byte) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(text)
	return pool
}

// Certificates returns the certificates in PEM text.
func Certificates(text []byte) (certs []*x509.Certificate) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		certs = append(certs, Must(x509.ParseCertificate(block.Bytes)))
	}
	return certs
}

// Verify checks with Go that the pair chains to one of roots.
func (p *Pair) Verify(roots []byte, now time.Time) error {
	_, err := p.Leaf.Verify(x509.VerifyOptions{
		Roots: Pool(roots), Intermediates: Pool(p.Secret.Data["tls.crt"]), CurrentTime: now,
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	return err
}

// Verify checks with Go and with OpenSSL that the pair chains to one of roots.
func (t *Team) Verify(p *Pair, roots []byte) error {
	chain := t.File("verify/chain.pem", p.Secret.Data["tls.crt"])
	_, err := t.Try("", Program(t.TB, programs.OpenSSL), "verify", "-x509_strict", "-no-CApath", "-no-CAstore",
		"-attime", fmt.Sprint(t.Now().Unix()), "-CAfile", t.File("verify/roots.pem", roots), "-untrusted", chain, chain)
	return errors.Join(err, p.Verify(roots, t.Now()))
}

// CA makes a CA with OpenSSL, in the files name.key and name.crt. More arguments
// for openssl req can change its key, its days or its parent.
func (t *Team) CA(name string, more ...string) Data {
	t.Helper()
	if len(more) == 0 || more[0] != "-newkey" && more[0] != "-key" {
		more = append([]string{"-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"}, more...)
	}
	t.Exec(programs.OpenSSL, append([]string{
		"req", "-x509", "-noenc", "-subj", "/CN=" + name, "-days", "3650", "-keyout", name + ".key", "-out", name + ".crt",
		"-addext", "keyUsage=critical,keyCertSign,cRLSign",
	}, more...)...)
	return Data{"tls.key": t.Read(name + ".key"), "tls.crt": t.Read(name + ".crt")}
}

// Read returns a file in Dir.
func (t *Team) Read(name string) []byte { return Must(os.ReadFile(filepath.Join(t.Dir, name))) }
