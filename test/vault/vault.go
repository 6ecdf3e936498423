// Package vault runs a real Vault for one test, on 127.0.0.1 with TLS.
package vault

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

// Host is what certlet.io/send-to must list.
const Host = "127.0.0.1"

const settings = `
disable_mlock = true
disable_clustering = true
api_addr = "https://%s"
storage "file" { path = "data" }
listener "tcp" {
  address = %[1]q
  tls_cert_file = "tls.crt"
  tls_key_file = "tls.key"
}`

// Params are those of a request.
type Params = map[string]any

// Vault is a running, unsealed server.
type Vault struct {
	*programs.Process
	URL string
	// CABundle is the PEM that verifies it, and Root that of its PKI secrets engine's root.
	CABundle, Root []byte

	team                      *rig.Team
	dir, rootToken, unsealKey string
	client                    *http.Client
}

// Start runs a Vault until the test ends. It has a root CA at pki/, whose role "web" signs any name
// for at most 100 days, a transit secrets engine at transit/, and the manual's policy as "certlet".
func Start(team *rig.Team) *Vault {
	team.Helper()
	address := fmt.Sprint(Host, ":", rig.Must(programs.FreePort()))
	name := "vault-" + strings.TrimPrefix(address, Host+":")
	v := &Vault{URL: "https://" + address, team: team, dir: filepath.Dir(team.File(name+"/vault.hcl", fmt.Appendf(nil, settings, address)))}
	team.Exec(programs.OpenSSL, "req", "-x509", "-noenc", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", "/CN=vault",
		"-addext", "subjectAltName=IP:"+Host+",DNS:vault.example.test", "-keyout", name+"/tls.key", "-out", name+"/tls.crt")
	v.CABundle = team.Read(name + "/tls.crt")
	v.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: rig.Pool(v.CABundle)}}}
	v.launch()

	keys := v.Write("sys/init", Params{"secret_shares": 1, "secret_threshold": 1})
	v.rootToken, v.unsealKey = keys.RootToken, keys.Keys[0]
	v.Unseal()
	v.Write("sys/mounts/transit", Params{"type": "transit"})
	v.Write("sys/mounts/pki", Params{"type": "pki", "config": Params{"max_lease_ttl": "87600h"}})
	root := v.Write("pki/root/generate/internal", Params{"common_name": "Vault root", "key_type": "ec", "ttl": "87600h"})
	v.Root = []byte(root.Data.Certificate + "\n")
	v.Role("web", nil)
	v.Write("sys/policies/acl/certlet", Params{"policy": policy})
	return v
}

func (v *Vault) launch() {
	cmd := exec.Command(rig.Program(v.team.TB, programs.Vault), "server", "-config=vault.hcl")
	// Without the second, one of its libraries starts a D-Bus daemon.
	cmd.Dir, cmd.Env = v.dir, []string{"HOME=" + v.dir, "DBUS_SESSION_BUS_ADDRESS=/dev/null", "AWS_EC2_METADATA_DISABLED=true"}
	v.Process = rig.Must(programs.Start(cmd, filepath.Join(v.dir, "vault.log")))
	v.team.Cleanup(v.Kill)
	v.team.Eventually(func() error {
		if _, err := v.Try(http.MethodGet, "sys/seal-status", nil); err != nil {
			return fmt.Errorf("%w\n%s", err, v.Log())
		}
		return nil
	})
}

// Restart starts it again after Kill. It is then sealed.
func (v *Vault) Restart() { v.launch() }

// Seal seals it.
func (v *Vault) Seal() { v.Write("sys/seal", nil) }

// Unseal unseals it.
func (v *Vault) Unseal() { v.Write("sys/unseal", Params{"key": v.unsealKey}) }

// Answer has the fields of Vault's answers that tests use.
type Answer struct {
	RootToken string   `json:"root_token"`
	Keys      []string `json:"keys"`
	Auth      struct {
		Token string `json:"client_token"`
	} `json:"auth"`
	Data struct {
		Certificate    string `json:"certificate"`
		CSR            string `json:"csr"`
		RoleID         string `json:"role_id"`
		SecretID       string `json:"secret_id"`
		RevocationTime int64  `json:"revocation_time"`
		LatestVersion  int    `json:"latest_version"`
	} `json:"data"`
}

// Try sends a request with the root token.
func (v *Vault) Try(method, path string, params Params) (answer Answer, err error) {
	request := rig.Must(http.NewRequest(method, v.URL+"/v1/"+path, bytes.NewReader(rig.Must(json.Marshal(params)))))
	request.Header.Set("X-Vault-Token", v.rootToken)
	response, err := v.client.Do(request)
	if err != nil {
		return answer, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode >= http.StatusMultipleChoices:
		return answer, fmt.Errorf("%s %s: %s: %s", method, path, response.Status, body)
	case err != nil || len(body) == 0:
		return answer, err
	}
	return answer, json.Unmarshal(body, &answer)
}

// Write is a POST that must succeed.
func (v *Vault) Write(path string, params Params) Answer {
	v.team.Helper()
	answer, err := v.Try(http.MethodPost, path, params)
	v.team.Check(err)
	return answer
}

// Read is a GET that must succeed.
func (v *Vault) Read(path string) Answer {
	v.team.Helper()
	answer, err := v.Try(http.MethodGet, path, nil)
	v.team.Check(err)
	return answer
}

// Connection returns the fields of a spec that reach this Vault with auth, for use within braces.
func (v *Vault) Connection(auth string) string {
	return fmt.Sprintf("server: %q, caBundle: %s, auth: {%s}", v.URL, base64.StdEncoding.EncodeToString(v.CABundle), auth)
}
