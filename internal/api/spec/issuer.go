package spec

import (
	"errors"
	"slices"

	"github.com/certlet/certlet/internal/pki"
)

// Issuer has the fields, defaults and meaning of cert-manager.io/v1.
type Issuer struct {
	SelfSigned *SelfSigned `json:"selfSigned,omitempty"`
	CA         *CA         `json:"ca,omitempty"`
	ACME       *ACME       `json:"acme,omitempty"`
	Vault      *Vault      `json:"vault,omitempty"`
	// Remote gets certificates from an Issuer in another namespace, through that namespace's signer.
	Remote *Remote `json:"remote,omitempty"`
}

func (Issuer) refused() map[string]string {
	return map[string]string{"venafi": "have it sign an intermediate CA, and use that in a ca Issuer"}
}

// SelfSigned signs each certificate with that certificate's own private key.
type SelfSigned struct {
	// CRLDistributionPoints are the CRL URLs to write into each certificate.
	CRLDistributionPoints []string `json:"crlDistributionPoints,omitempty"`
}

// CA signs with a CA whose key is in a Secret, or in Vault's transit secrets engine.
type CA struct {
	// SecretName is the Secret with the CA's certificate in tls.crt. Unless you set vaultTransit, it also has the CA's key in tls.key.
	SecretName string `json:"secretName"`
	// CRLDistributionPoints are the CRL URLs to write into each certificate.
	CRLDistributionPoints []string `json:"crlDistributionPoints,omitempty"`
	// OCSPServers are the OCSP responder URLs to write into each certificate.
	OCSPServers []string `json:"ocspServers,omitempty"`
	// IssuingCertificateURLs are the URLs from which clients can download the CA's certificate. certlet writes them into each certificate.
	IssuingCertificateURLs []string      `json:"issuingCertificateURLs,omitempty"`
	VaultTransit           *VaultTransit `json:"vaultTransit,omitempty"`
}

// ParseIssuer reads an Issuer's spec.
func ParseIssuer(text string) (*Issuer, error) { return parse(text, (*Issuer).check) }

// Type returns the type of the Issuer: the name of the one field of the spec that is set.
func (i *Issuer) Type() string {
	switch {
	case i.CA != nil:
		return "ca"
	case i.ACME != nil:
		return "acme"
	case i.Vault != nil:
		return "vault"
	case i.Remote != nil:
		return "remote"
	}
	return "selfSigned"
}

// CASecret is the name of the Secret with the Issuer's CA, or "" if it has none. The Issuer may be nil.
func (i *Issuer) CASecret() string {
	if i == nil || i.CA == nil {
		return ""
	}
	return i.CA.SecretName
}

// KeySecret returns the name of the Secret with the Issuer's ACME account key or CA, or "" if it has neither.
func (i *Issuer) KeySecret() string {
	if i.ACME != nil {
		return i.ACME.PrivateKeySecretRef.Name
	}
	return i.CASecret()
}

// Credentials are the Secrets and ServiceAccounts that an Issuer uses. A policy on any of them limits what the Issuer may sign.
type Credentials struct{ Secrets, ServiceAccounts []string }

// Sources returns each credential as Kind/name, such as Secret/corp.
func (c Credentials) Sources() (all []string) {
	for _, name := range c.Secrets {
		all = append(all, "Secret/"+name)
	}
	for _, name := range c.ServiceAccounts {
		all = append(all, "ServiceAccount/"+name)
	}
	return all
}

// Credentials returns the Secrets and ServiceAccounts that the Issuer uses.
func (i *Issuer) Credentials() Credentials {
	var all Credentials
	if secret := i.KeySecret(); secret != "" {
		all.Secrets = []string{secret}
	}
	if i.ACME != nil {
		all.Secrets = append(all.Secrets, i.ACME.secrets()...)
		all.ServiceAccounts = i.ACME.serviceAccounts()
	}
	if vault := i.VaultConnection(); vault != nil {
		login := vault.Credentials()
		all.Secrets = append(all.Secrets, login.Secrets...)
		all.ServiceAccounts = login.ServiceAccounts
	}
	if i.Remote != nil && i.Remote.ServiceAccountRef != nil {
		all.ServiceAccounts = []string{i.Remote.ServiceAccountRef.Name}
	}
	return all
}

// VaultConnection is how the Issuer reaches Vault, or nil if it does not.
func (i *Issuer) VaultConnection() *VaultConnection {
	switch {
	case i.Vault != nil:
		return &i.Vault.connection
	case i.CA != nil && i.CA.VaultTransit != nil:
		return &i.CA.VaultTransit.connection
	}
	return nil
}

// URLs returns the URLs to put into each certificate that the Issuer signs.
func (i *Issuer) URLs() pki.URLs {
	switch {
	case i.SelfSigned != nil:
		return pki.URLs{CRL: i.SelfSigned.CRLDistributionPoints}
	case i.CA != nil:
		return pki.URLs{CRL: i.CA.CRLDistributionPoints, OCSP: i.CA.OCSPServers, IssuingCertificate: i.CA.IssuingCertificateURLs}
	}
	return pki.URLs{}
}

func (i *Issuer) check() error {
	switch {
	case count(i.SelfSigned != nil, i.CA != nil, i.ACME != nil, i.Vault != nil, i.Remote != nil) != 1:
		return fieldError("", "give exactly one of selfSigned: {}, ca, acme, vault and remote")
	case i.Remote != nil:
		return i.Remote.check()
	case i.Vault != nil:
		return i.Vault.check()
	case i.ACME != nil:
		return i.ACME.check()
	case i.SelfSigned != nil:
		return checkURIs("selfSigned.crlDistributionPoints", i.SelfSigned.CRLDistributionPoints)
	}
	return i.CA.check()
}

func (c *CA) check() error {
	checkName := objectName
	if c.VaultTransit != nil {
		checkName = targetSecret
	}
	if err := checkName("ca.secretName", c.SecretName); err != nil {
		return err
	}
	if err := c.VaultTransit.check("ca.vaultTransit"); err != nil {
		return err
	}
	if err := checkURIs("ca.crlDistributionPoints", c.CRLDistributionPoints); err != nil {
		return err
	}
	if err := checkURIs("ca.ocspServers", c.OCSPServers); err != nil {
		return err
	}
	return checkURIs("ca.issuingCertificateURLs", c.IssuingCertificateURLs)
}

// CheckShareable returns an error if the Issuer cannot sign for other namespaces.
func (i *Issuer) CheckShareable() error {
	switch {
	case i.ACME != nil && slices.ContainsFunc(i.ACME.Solvers, func(s Solver) bool { return s.DNS01 == nil }):
		return errors.New("it has an http01 solver, which could answer only in its own namespace; share one whose solvers are all dns01")
	case i.CA == nil && i.Vault == nil && i.ACME == nil:
		return errors.New("only a ca, vault or acme Issuer can be shared")
	}
	return nil
}

// SignsAtOnce reports whether the Issuer always answers a request directly, and never leaves an order pending.
func (i *Issuer) SignsAtOnce() bool { return i.ACME == nil && i.Remote == nil }

// FindsBySerial reports whether the Issuer's CA keeps what it has signed, so that a certificate can be looked up by its serial number.
func (i *Issuer) FindsBySerial() bool { return i.Vault != nil }

// CSRForm returns the form of CSR that the Issuer needs to pass on to its CA.
func (i *Issuer) CSRForm() pki.CSRForm {
	switch {
	case i.ACME != nil:
		return pki.NamesCSR
	case i.Vault != nil:
		return pki.FullCSR
	}
	return pki.KeyCSR
}
