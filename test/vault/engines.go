package vault

import (
	"crypto/x509"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/certlet/certlet/test/rig"
)

// policy is that in docs/vault.md, for any role and key.
const policy = `
path "pki/sign/*"            { capabilities = ["update"] }
path "pki/revoke"            { capabilities = ["update"] }
path "transit/keys/+"        { capabilities = ["read"] }
path "transit/sign/+"        { capabilities = ["update"] }
path "transit/keys/+/rotate" { capabilities = ["update"] }`

// Role writes a role at pki/ that signs any name, unless changes say otherwise.
func (v *Vault) Role(name string, changes Params) {
	role := Params{
		"allow_any_name": true, "enforce_hostnames": false, "require_cn": false, "key_type": "any", "max_ttl": "2400h",
		"allowed_uri_sans": "*", "allowed_other_sans": "*",
	}
	maps.Copy(role, changes)
	v.Write("pki/roles/"+name, role)
}

// Credential stores a value under the key "token" of a Secret that is meant for this Vault.
func (v *Vault) Credential(secret, value string) {
	v.team.Confidential(value)
	v.team.PutSecret(secret, rig.Data{"token": []byte(value)})
	v.team.Annotate(secret, "certlet.io/send-to", Host)
}

// Token stores a new token in a Secret, and returns the auth that uses it. It has the policy "certlet", and more.
func (v *Vault) Token(secret string, more ...string) (auth string) {
	v.Credential(secret, v.Write("auth/token/create", Params{"policies": append(more, "certlet")}).Auth.Token)
	return "tokenSecretRef: {name: " + secret + "}"
}

// Issuer makes a vault Issuer for the role "web", whose token is in the Secret name-token. It returns a Certificate's line for it.
func (v *Vault) Issuer(name string) (issuerRef string) {
	return v.IssuerAt(name, "pki/sign/web", v.Token(name+"-token"))
}

// IssuerAt is Issuer for any path and auth.
func (v *Vault) IssuerAt(name, path, auth string) (issuerRef string) {
	v.team.Put(name+".issuer", fmt.Sprintf("vault: {path: %s, %s}", path, v.Connection(auth)))
	return "issuerRef: {name: " + name + "}"
}

// Transit makes a key of a type such as ecdsa-p256, and a ca Issuer for it whose Secrets are name and name-token.
// It returns a Certificate's line for it.
func (v *Vault) Transit(name, keyType string) (issuerRef string) {
	v.Write("transit/keys/"+name, Params{"type": keyType})
	v.team.Put(name+".issuer", fmt.Sprintf("ca: {secretName: %s, vaultTransit: {keyName: %[1]s, %s}}",
		name, v.Connection(v.Token(name+"-token"))))
	return "issuerRef: {name: " + name + "}"
}

// Revoked reports whether pki/ has revoked a certificate that it signed.
func (v *Vault) Revoked(cert *x509.Certificate) bool {
	serial := strings.ReplaceAll(fmt.Sprintf("% x", cert.SerialNumber.Bytes()), " ", ":")
	return v.Read("pki/cert/"+serial).Data.RevocationTime > 0
}

// TrustCluster enables the Kubernetes auth method, with a reviewer that may ask the API server about tokens.
func (v *Vault) TrustCluster() {
	team := v.team
	team.Kubectl("create", "serviceaccount", "reviewer")
	team.Kubectl("create", "clusterrolebinding", team.Namespace+"-reviewer", "--clusterrole=system:auth-delegator",
		"--serviceaccount="+team.Namespace+":reviewer", team.AsClusterAdmin())
	v.Write("sys/auth/kubernetes", Params{"type": "kubernetes"})
	v.Write("auth/kubernetes/config", Params{
		"kubernetes_host": rig.Cluster.Admin.Host, "kubernetes_ca_cert": string(rig.Cluster.Admin.CAData), "disable_local_ca_jwt": true,
		"token_reviewer_jwt": strings.TrimSpace(team.Kubectl("create", "token", "reviewer")),
	})
}

// Audit begins an audit log, and returns a count of the requests since then for a path.
func (v *Vault) Audit() (requests func(path string) int) {
	file := filepath.Join(v.dir, "audit.log")
	v.Write("sys/audit/file", Params{"type": "file", "options": Params{"file_path": file}})
	return func(path string) (count int) {
		for line := range strings.Lines(string(rig.Must(os.ReadFile(file)))) {
			if rig.Holds(line, `"type":"request"`, fmt.Sprintf(`"path":%q`, path)) == nil {
				count++
			}
		}
		return count
	}
}
