package spec

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certlet/certlet/internal/pki"
)

const (
	vaultServer = "server: 'https://vault.test'"
	vaultToken  = "auth: {tokenSecretRef: {name: login}}"
)

func parseVault(fields ...string) (*Issuer, error) {
	return ParseIssuer("vault: {" + strings.Join(fields, ", ") + "}")
}

func TestVaultPaths(t *testing.T) {
	for path, want := range map[string]string{
		"pki/sign/web": "pki default", "/corp/pki/sign/web/": "corp/pki default", "pki/issuer/next/sign/web": "pki next",
		"pki/sign-verbatim": "pki default", "pki/root/sign-intermediate": "pki default", "pki/issuer/a/sign-intermediate": "pki a",
		"": "", "pki": "", "pki/issue/web": "", "pki/sign/web?x=1": "", "pki/sign/web#": "", "pki/../sys/sign/x": "", "pki/sign/..": "",
		"pki/sign/%2e%2e": "", "pki//sign/web": "", "sys/policy/sign/x": "", "auth/token/sign/x": "", "pki/sign/a b": "",
	} {
		var got string
		if issuer, err := parseVault(vaultServer, vaultToken, fmt.Sprintf("path: %q", path)); err == nil {
			got = issuer.Vault.Mount() + " " + issuer.Vault.IssuerRef()
		} else if !strings.HasPrefix(err.Error(), "vault.path: ") {
			t.Errorf("%q: %v", path, err)
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", path, got, want)
		}
	}
}

func TestVaultRefusals(t *testing.T) {
	for fields, want := range map[string]string{
		"server: vault.test, " + vaultToken:                                  "vault.server",
		"server: 'https://a:b@vault.test', " + vaultToken:                    "vault.server",
		"server: 'https://vault.test/a/../b', " + vaultToken:                 "vault.server",
		"server: 'https://vault.test?', " + vaultToken:                       "vault.server",
		"server: 'http://a.test', auth: {clientCertificate: {name: a}}":      "must be an https URL",
		vaultServer + ", namespace: ../a, " + vaultToken:                     "vault.namespace",
		vaultServer + ", clientKeySecretRef: {name: a}, " + vaultToken:       "give both",
		vaultServer + ", auth: {}":                                           "exactly one of tokenSecretRef",
		vaultServer + ", auth: {aws: {}}":                                    "vault.auth.aws.role: is required",
		vaultServer + ", auth: {clientCertificate: {}}":                      "secretName: is required",
		vaultServer + ", auth: {kubernetes: {role: a}}":                      "exactly one of serviceAccountRef",
		vaultServer + ", auth: {appRole: {path: ../sys, roleId: a}}":         "vault.auth.appRole.path",
		vaultServer + ", auth: {appRole: {roleId: a, secretRef: {name: a}}}": "secretRef.key: is required",
	} {
		if _, err := parseVault("path: pki/sign/web", fields); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
}

func TestWhatAVaultCredentialMustList(t *testing.T) {
	for fields, want := range map[string]string{
		"server: 'HTTPS://Vault.Test.:8200/'":              "vault.test",
		"server: 'https://vault.test/a/B/'":                "vault.test/a/B",
		"server: 'http://vault.test'":                      "http://vault.test",
		"server: 'http://127.0.0.1:8200'":                  "127.0.0.1",
		vaultServer + ", serverName: Other.test":           "vault.test other.test",
		vaultServer + ", caBundleSecretRef: {name: roots}": "vault.test ca-secret:roots/ca.crt",
	} {
		issuer, err := parseVault("path: pki/sign/web", vaultToken, fields)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(issuer.VaultConnection().SendTo(), " "); got != want {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}

func TestEachCABundleMustBeListed(t *testing.T) {
	var entries []string
	for range 2 {
		key, err := pki.P256.Generate()
		if err != nil {
			t.Fatal(err)
		}
		root, err := (&pki.Request{IsCA: true, Lifetime: time.Hour}).SelfSign(key, pki.URLs{}, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		issuer, err := parseVault("path: pki/sign/web", vaultServer, vaultToken, fmt.Sprintf("caBundle: %q", pki.EncodeCertificates(root.Cert)))
		if err != nil {
			t.Fatal(err)
		}
		entries = append(entries, issuer.VaultConnection().SendTo()...)
	}
	if len(entries) != 4 || entries[1] == entries[3] {
		t.Errorf("two bundles need %q", entries)
	}
}

func TestVaultCredentials(t *testing.T) {
	const mutual = "clientCertSecretRef: {name: cert}, clientKeySecretRef: {name: key}, "
	for fields, want := range map[string][]string{
		mutual + vaultToken: {"login", "key"},
		"auth: {appRole: {roleId: a, secretRef: {name: id, key: id}}}":                       {"id"},
		"auth: {clientCertificate: {secretName: client}}":                                    {"client"},
		"auth: {kubernetes: {role: a, secretRef: {name: jwt}}}":                              {"jwt"},
		"auth: {kubernetes: {role: a, secretRef: {name: ''}, serviceAccountRef: {name: b}}}": {"b"},
	} {
		issuer, err := parseVault("path: pki/sign/web", vaultServer, fields)
		if err != nil {
			t.Fatal(err)
		}
		if got := issuer.Credentials(); !slices.Equal(slices.Concat(got.Secrets, got.ServiceAccounts), want) {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}
