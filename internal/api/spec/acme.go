package spec

import (
	"cmp"
	"crypto/x509"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// ACME gets certificates from a CA such as Let's Encrypt.
type ACME struct {
	// Server is the URL of the CA's directory. It must be https, unless it is on the loopback address.
	Server string `json:"server"`
	// Email is the address at which the CA can reach the account's holder.
	Email string `json:"email,omitempty"`
	// PrivateKeySecretRef is the Secret with the account's key, by default in tls.key. certlet makes it if it is missing.
	PrivateKeySecretRef KeyRef `json:"privateKeySecretRef"`
	// DisableAccountKeyGeneration waits for that Secret, and never makes a key.
	DisableAccountKeyGeneration bool                    `json:"disableAccountKeyGeneration,omitempty"`
	ExternalAccountBinding      *ExternalAccountBinding `json:"externalAccountBinding,omitempty"`
	// CABundle is the roots for the CA's own TLS, as PEM or PEM in base64. By default they are the public ones.
	CABundle string `json:"caBundle,omitempty"`
	// SkipTLSVerify accepts any certificate from the CA's server. It is for tests.
	SkipTLSVerify bool `json:"skipTLSVerify,omitempty"`
	// PreferredChain is the common name of a root or intermediate. Of the CA's chains, the one that ends there is taken.
	PreferredChain string `json:"preferredChain,omitempty"`
	// Profile is the name of one of the CA's certificate profiles.
	Profile string `json:"profile,omitempty"`
	// EnableDurationFeature asks the CA for each Certificate's duration. Let's Encrypt refuses that.
	EnableDurationFeature bool `json:"enableDurationFeature,omitempty"`
	// Solvers are the ways to prove control of a name. The one whose selector fits best is used.
	Solvers []Solver `json:"solvers,omitempty"`

	host  string
	plain bool
	roots []*x509.Certificate
}

// ExternalAccountBinding ties the ACME account to one that the CA already knows.
type ExternalAccountBinding struct {
	// KeyID is the ID that the CA gave you.
	KeyID string `json:"keyID"`
	// KeySecretRef is the Secret with the HMAC key that goes with it.
	KeySecretRef KeyRef `json:"keySecretRef"`
	// KeyAlgorithm has no effect, since HS256 is always used.
	// One of: HS256, HS384, HS512.
	KeyAlgorithm string `json:"keyAlgorithm,omitempty"`
}

// Host is the server's name.
func (a *ACME) Host() string { return a.host }

// PlainLoopback reports whether the server is in certlet's own pod and has no TLS. Nothing can come between the two.
func (a *ACME) PlainLoopback() bool { return a.plain && isLoopback(a.host) }

// CheckTLS returns why certlet will not talk to the server, although the spec is valid.
func (a *ACME) CheckTLS() error {
	if !a.plain || a.PlainLoopback() {
		return nil
	}
	return fieldError("acme.server", "has no TLS, so anyone on the way could answer for the CA; "+
		"give its https URL, with caBundle if its root is private")
}

// Roots are those of CABundle.
func (a *ACME) Roots() []*x509.Certificate { return a.roots }

// secrets returns those of the binding and the solvers.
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

// serviceAccounts returns those of the solvers.
func (a *ACME) serviceAccounts() (all []string) {
	for _, solver := range a.Solvers {
		if solver.DNS01 != nil && solver.DNS01.Route53.ServiceAccount() != nil {
			all = append(all, solver.DNS01.Route53.ServiceAccount().Name)
		}
	}
	return all
}

func (a *ACME) check() (err error) {
	// cert-manager admits http, so that is for the Issuer's status to refuse.
	if server, err := uri(a.Server); err == nil && server.Scheme == "http" && server.User == nil && server.Hostname() != "" {
		a.host, a.plain = strings.ToLower(server.Hostname()), true
	} else if a.host, err = httpsHost("acme.server", a.Server, "https://acme-v02.api.letsencrypt.org/directory"); err != nil {
		return err
	}
	if _, err := emailAddress(a.Email); err != nil && a.Email != "" {
		return fieldError("acme.email", "%q %v", truncate(a.Email), err)
	}
	if a.CABundle != "" && a.SkipTLSVerify {
		return fieldError("acme.caBundle", "cannot be combined with skipTLSVerify; remove one")
	}
	if a.roots, err = caBundle("acme.caBundle", a.CABundle); err != nil {
		return err
	}
	errs := []error{
		targetSecret("acme.privateKeySecretRef.name", a.PrivateKeySecretRef.Name),
		a.PrivateKeySecretRef.check("acme.privateKeySecretRef", corev1.TLSPrivateKeyKey),
		a.ExternalAccountBinding.check("acme.externalAccountBinding"),
	}
	for i := range a.Solvers {
		errs = append(errs, a.Solvers[i].check(index("acme.solvers", i)))
	}
	return cmp.Or(errs...)
}

func (b *ExternalAccountBinding) check(path string) error {
	if b == nil {
		return nil
	}
	if b.KeyID == "" {
		return fieldError(child(path, "keyID"), "is required")
	}
	// cert-manager, too, signs with HS256 whatever this says.
	return cmp.Or(
		oneOf(child(path, "keyAlgorithm"), &b.KeyAlgorithm, "HS256", "HS384", "HS512"),
		b.KeySecretRef.check(child(path, "keySecretRef"), ""))
}
