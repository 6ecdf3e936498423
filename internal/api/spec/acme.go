package spec

import (
	"crypto/x509"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// ACME gets certificates from a CA such as Let's Encrypt.
type ACME struct {
	// Server is the URL of the CA's directory. It must be https, unless it is on the loopback address.
	Server string `json:"server"`
	// Email is the email address at which the CA can contact you.
	Email string `json:"email,omitempty"`
	// PrivateKeySecretRef is the Secret with the ACME account's private key. The default key is tls.key. certlet creates the Secret if it
	// is missing.
	PrivateKeySecretRef KeyRef `json:"privateKeySecretRef"`
	// DisableAccountKeyGeneration makes certlet wait for the Secret in privateKeySecretRef, instead of generating a key.
	DisableAccountKeyGeneration bool                    `json:"disableAccountKeyGeneration,omitempty"`
	ExternalAccountBinding      *ExternalAccountBinding `json:"externalAccountBinding,omitempty"`
	// CABundle is the root certificates that verify the ACME server's TLS certificate, as PEM or as PEM in base64. The default is the
	// public roots.
	CABundle string `json:"caBundle,omitempty"`
	// SkipTLSVerify accepts any TLS certificate from the ACME server. Use it only for tests.
	SkipTLSVerify bool `json:"skipTLSVerify,omitempty"`
	// PreferredChain is the common name of a root or an intermediate. If the CA offers several chains, certlet takes the chain that ends at
	// that certificate.
	PreferredChain string `json:"preferredChain,omitempty"`
	// Profile is the name of one of the CA's certificate profiles.
	Profile string `json:"profile,omitempty"`
	// EnableDurationFeature sends each Certificate's duration to the CA as the requested lifetime. Let's Encrypt refuses such orders.
	EnableDurationFeature bool `json:"enableDurationFeature,omitempty"`
	// Solvers are the ways to prove that you control a name. For each name, certlet uses the solver whose selector matches best.
	Solvers []Solver `json:"solvers,omitempty"`

	host  string
	plain bool
	roots []*x509.Certificate
}

// ExternalAccountBinding links the ACME account to an account that you already have with the CA.
type ExternalAccountBinding struct {
	// KeyID is the ID that the CA gave you.
	KeyID string `json:"keyID"`
	// KeySecretRef is the Secret with the HMAC key that the CA gave you with keyID.
	KeySecretRef KeyRef `json:"keySecretRef"`
	// KeyAlgorithm has no effect, since HS256 is always used.
	// One of: HS256, HS384, HS512.
	KeyAlgorithm string `json:"keyAlgorithm,omitempty"`
}

// Host returns the host name in Server.
func (a *ACME) Host() string { return a.host }

// PlainLoopback reports whether the server is on the loopback address and has no TLS. It is then in the same pod as certlet, so
// nobody can intercept the connection.
func (a *ACME) PlainLoopback() bool { return a.plain && isLoopback(a.host) }

// CheckTLS returns an error if certlet refuses to talk to the server because it has no TLS. Such a spec is still valid.
func (a *ACME) CheckTLS() error {
	if !a.plain || a.PlainLoopback() {
		return nil
	}
	return fieldError("acme.server", "has no TLS, so anyone on the way could answer for the CA; "+
		"give its https URL, with caBundle if its root is private")
}

// Roots returns the certificates in CABundle.
func (a *ACME) Roots() []*x509.Certificate { return a.roots }

// secrets returns the names of the Secrets that the external account binding and the solvers use.
func (a *ACME) secrets() (all []string) {
	if binding := a.ExternalAccountBinding; binding != nil {
		all = append(all, binding.KeySecretRef.Name)
	}
	for _, solver := range a.Solvers {
		if solver.DNS01 != nil {
			all = append(all, solver.DNS01.secrets()...)
		}
	}
	return all
}

// serviceAccounts returns the names of the ServiceAccounts that the solvers use.
func (a *ACME) serviceAccounts() (all []string) {
	for _, solver := range a.Solvers {
		if solver.DNS01 != nil && solver.DNS01.Route53.ServiceAccount() != nil {
			all = append(all, solver.DNS01.Route53.ServiceAccount().Name)
		}
	}
	return all
}

func (a *ACME) check() (err error) {
	if err := a.checkServer(); err != nil {
		return err
	}
	if err := optionalEmail("acme.email", a.Email); err != nil {
		return err
	}

	if a.CABundle != "" && a.SkipTLSVerify {
		return fieldError("acme.caBundle", "cannot be combined with skipTLSVerify; remove one")
	}
	if a.roots, err = caBundle("acme.caBundle", a.CABundle); err != nil {
		return err
	}

	if err := targetSecret("acme.privateKeySecretRef.name", a.PrivateKeySecretRef.Name); err != nil {
		return err
	}
	if err := a.PrivateKeySecretRef.check("acme.privateKeySecretRef", corev1.TLSPrivateKeyKey); err != nil {
		return err
	}
	if err := a.ExternalAccountBinding.check("acme.externalAccountBinding"); err != nil {
		return err
	}

	for i := range a.Solvers {
		if err := a.Solvers[i].check(index("acme.solvers", i)); err != nil {
			return err
		}
	}
	return nil
}

func (a *ACME) checkServer() error {
	// cert-manager accepts an http URL, so the spec is valid with one too. CheckTLS refuses it later, in the Issuer's status.
	server, err := uri(a.Server)
	if err == nil && server.Scheme == "http" && server.User == nil && server.Hostname() != "" {
		a.host = strings.ToLower(server.Hostname())
		a.plain = true
		return nil
	}

	a.host, err = httpsHost("acme.server", a.Server, "https://acme-v02.api.letsencrypt.org/directory")
	return err
}

func (b *ExternalAccountBinding) check(path string) error {
	if b == nil {
		return nil
	}
	if b.KeyID == "" {
		return fieldError(child(path, "keyID"), "is required")
	}
	// keyAlgorithm is checked but not used: certlet always signs with HS256, as cert-manager does.
	if err := oneOf(child(path, "keyAlgorithm"), &b.KeyAlgorithm, "HS256", "HS384", "HS512"); err != nil {
		return err
	}
	return b.KeySecretRef.check(child(path, "keySecretRef"), "")
}
