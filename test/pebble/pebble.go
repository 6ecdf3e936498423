// Package pebble runs Let's Encrypt's test CA on 127.0.0.1, with validation on.
package pebble

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/cert"

	"github.com/certlet/certlet/test/caproxy"
	"github.com/certlet/certlet/test/programs"
)

// Config says where the CA validates, and whom it lets in.
type Config struct {
	// DNS is the only server that it asks.
	DNS string
	// HTTPPort stands in for port 80.
	HTTPPort int
	// BindingKeys, if set, makes external account binding a must.
	BindingKeys map[string]string
}

// Interceptor stands between a client and the CA.
type Interceptor = caproxy.Interceptor

// CA is a running Pebble, behind a proxy.
type CA struct {
	*caproxy.Proxy

	dir, path, dns string
	api, manage    string
	direct         *http.Client
	process        *programs.Process
}

type profile struct{ ValidityPeriod int }

// settings is Pebble's configuration file.
type settings struct {
	ListenAddress, ManagementListenAddress string
	Certificate, PrivateKey                string
	HTTPPort                               int
	KeyAlgorithm                           string
	DomainBlocklist                        []string
	ExternalAccountBindingRequired         bool
	ExternalAccountMACKeys                 map[string]string
	Profiles                               map[string]profile
}

// Start runs a CA whose files are in dir. It refuses the name blocked.example.test.
func Start(ctx context.Context, dir string, config Config) (*CA, error) {
	path, err := programs.Pebble.Path(ctx)
	if err != nil {
		return nil, err
	}
	ca := &CA{dir: dir, path: path, dns: config.DNS}
	if err := ca.configure(config); err != nil {
		return nil, err
	}
	ca.Proxy = caproxy.Start(ca.api, "/dir", ca.direct.Transport)
	if err := ca.Restart(ctx); err != nil {
		ca.Stop()
		return nil, err
	}
	return ca, nil
}

func (ca *CA) configure(config Config) error {
	for _, address := range []*string{&ca.api, &ca.manage} {
		port, err := programs.FreePort()
		if err != nil {
			return err
		}
		*address = fmt.Sprint("127.0.0.1:", port)
	}
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	roots, err := cert.NewPoolFromBytes(certPEM)
	if err != nil {
		return err
	}
	ca.direct = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: 16}}
	text, err := json.Marshal(struct{ Pebble settings }{settings{
		ListenAddress: ca.api, ManagementListenAddress: ca.manage, Certificate: "pebble.crt", PrivateKey: "pebble.key",
		HTTPPort: config.HTTPPort, KeyAlgorithm: "ecdsa", DomainBlocklist: []string{"blocked.example.test"},
		ExternalAccountBindingRequired: config.BindingKeys != nil, ExternalAccountMACKeys: config.BindingKeys,
		Profiles: map[string]profile{"default": {90 * 24 * 3600}, "longer": {100 * 24 * 3600}},
	}})
	write := func(name string, content []byte) error {
		return os.WriteFile(filepath.Join(ca.dir, name), content, 0o600)
	}
	return errors.Join(err, write("pebble.json", text), write("pebble.crt", certPEM), write("pebble.key", keyPEM))
}

// Restart makes the CA forget every account and order, and gives it new roots.
func (ca *CA) Restart(ctx context.Context) (err error) {
	if ca.process != nil {
		ca.process.Kill()
	}
	cmd := exec.Command(ca.path, "-config=pebble.json", "-dnsserver="+ca.dns)
	cmd.Dir, cmd.Env = ca.dir, []string{"PEBBLE_VA_NOSLEEP=1", "PEBBLE_AUTHZREUSE=100", "PEBBLE_ALTERNATE_ROOTS=1"}
	if ca.process, err = programs.Start(cmd, filepath.Join(ca.dir, "pebble.log")); err != nil {
		return err
	}
	if wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		_, err := ca.get("https://" + ca.api + "/dir")
		return err == nil, nil
	}) != nil {
		return fmt.Errorf("pebble did not start:\n%s", ca.process.Log())
	}
	return nil
}

// Stop ends the CA.
func (ca *CA) Stop() {
	ca.Close()
	if ca.process != nil {
		ca.process.Kill()
	}
}

// Root returns the PEM of root 0, to which the usual chain leads, or of root 1.
func (ca *CA) Root(number int) ([]byte, error) {
	return ca.get(fmt.Sprint("https://", ca.manage, "/roots/", number))
}

// Log is what Pebble has said since it started.
func (ca *CA) Log() string { return ca.process.Log() }

// Orders is how many it has made since then.
func (ca *CA) Orders() int { return strings.Count(ca.Log(), "Added order") }

func (ca *CA) get(address string) ([]byte, error) {
	response, err := ca.direct.Get(address)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	return io.ReadAll(response.Body)
}
