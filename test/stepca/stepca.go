// Package stepca runs Smallstep's CA on 127.0.0.1, with one ACME provisioner.
package stepca

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/certlet/certlet/test/caproxy"
	"github.com/certlet/certlet/test/programs"
)

const (
	directory = "/acme/acme/directory"
	settings  = `{
  "root": "root.crt", "crt": "intermediate.crt", "key": "intermediate.key",
  "address": %q, "dnsNames": ["127.0.0.1"],
  "logger": {"format": "json"},
  "db": {"type": "badgerv2", "dataSource": "db"},
  "authority": {"provisioners": [{"type": "ACME", "name": "acme"}, {"type": "JWK", "name": "tokens", "key": %s}]}
}`
)

// CA is a running step-ca, behind a proxy.
type CA struct {
	*caproxy.Proxy
	// Root is the PEM to which its chains lead.
	Root []byte
	// SignURL takes a CSR and a Token, with no proxy between.
	SignURL string

	tokenKey jose.JSONWebKey
	process  *programs.Process
}

// Start runs a CA whose files are in dir. It asks only the name server dns, and httpPort stands in for port 80.
func Start(ctx context.Context, dir, dns string, httpPort int) (*CA, error) {
	path, err := programs.StepCA.Path(ctx)
	if err != nil {
		return nil, err
	}
	port, err := programs.FreePort()
	if err != nil {
		return nil, err
	}
	address := fmt.Sprint("127.0.0.1:", port)
	root, err := writeCA(dir, "root", nil)
	if err != nil {
		return nil, err
	}
	intermediate, err := writeCA(dir, "intermediate", root)
	if err != nil {
		return nil, err
	}
	// Any key will do.
	ca := &CA{Root: root.pem, SignURL: "https://" + address + "/1.0/sign", tokenKey: jose.JSONWebKey{KeyID: "tokens", Key: intermediate.key}}
	public, err := ca.tokenKey.Public().MarshalJSON()
	if err := errors.Join(err, os.WriteFile(filepath.Join(dir, "ca.json"), fmt.Appendf(nil, settings, address, public), 0o600)); err != nil {
		return nil, err
	}

	cmd := exec.Command(path, "--resolver="+dns, fmt.Sprint("--acme-http-port=", httpPort), "--acme-strict-fqdn", "--insecure", "ca.json")
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "STEPPATH=" + dir}
	if ca.process, err = programs.Start(cmd, filepath.Join(dir, "step-ca.log")); err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(root.cert)
	direct := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: 16}}
	ca.Proxy = caproxy.Start(address, directory, direct.Transport)
	if wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		response, err := direct.Get("https://" + address + directory)
		return err == nil && response.Body.Close() == nil, nil
	}) != nil {
		ca.Stop()
		return nil, fmt.Errorf("step-ca did not start:\n%s", ca.process.Log())
	}
	return ca, nil
}

// Stop ends the CA.
func (ca *CA) Stop() {
	ca.Close()
	ca.process.Kill()
}

// Orders is how many it has made.
func (ca *CA) Orders() (count int) {
	for line := range strings.Lines(ca.process.Log()) {
		if strings.Contains(line, `/new-order"`) && strings.Contains(line, `"status":201`) {
			count++
		}
	}
	return count
}

type keyPair struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
	pem  []byte
}

// writeCA writes name.crt and name.key. With no parent, the certificate signs itself.
func writeCA(dir, name string, parent *keyPair) (*keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	ca := &keyPair{key: key, cert: &x509.Certificate{
		Subject: pkix.Name{CommonName: "step-ca " + name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}}
	if parent == nil {
		parent = ca
	}
	der, err := x509.CreateCertificate(rand.Reader, ca.cert, parent.cert, key.Public(), parent.key)
	if err != nil {
		return nil, err
	}
	if ca.cert, err = x509.ParseCertificate(der); err != nil {
		return nil, err
	}
	if ca.pem, err = cert.EncodeCertificates(ca.cert); err != nil {
		return nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	path := filepath.Join(dir, name)
	return ca, errors.Join(err, os.WriteFile(path+".crt", ca.pem, 0o600), os.WriteFile(path+".key", keyPEM, 0o600))
}
