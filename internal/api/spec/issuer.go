package spec

import (
	"cmp"

	"github.com/certlet/certlet/internal/pki"
)

// Issuer has the fields, defaults and meaning of cert-manager.io/v1.
type Issuer struct {
	SelfSigned *SelfSigned `json:"selfSigned,omitempty"`
	CA         *CA         `json:"ca,omitempty"`
	ACME       *ACME       `json:"acme,omitempty"`
}

func (Issuer) refused() map[string]string {
	const wayRound = "have it sign an intermediate CA, and use that in a ca Issuer"
	return map[string]string{"vault": wayRound, "venafi": wayRound}
}

// SelfSigned signs each certificate with its own key.
type SelfSigned struct {
	CRLDistributionPoints []string `json:"crlDistributionPoints,omitempty"`
}

// CA signs with the key in a Secret.
type CA struct {
	SecretName             string   `json:"secretName"`
	CRLDistributionPoints  []string `json:"crlDistributionPoints,omitempty"`
	OCSPServers            []string `json:"ocspServers,omitempty"`
	IssuingCertificateURLs []string `json:"issuingCertificateURLs,omitempty"`
}

// ParseIssuer reads an Issuer's spec.
func ParseIssuer(text string) (*Issuer, error) { return parse(text, (*Issuer).check) }

// Type is the field that is set.
func (i *Issuer) Type() string {
	switch {
	case i.CA != nil:
		return "ca"
	case i.ACME != nil:
		return "acme"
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

// KeySecret is the name of the Secret with the Issuer's own key, or "" if it has none.
func (i *Issuer) KeySecret() string {
	if i.ACME != nil {
		return i.ACME.PrivateKeySecretRef.Name
	}
	return i.CASecret()
}

// Credentials are the Secrets and ServiceAccounts that an Issuer uses, and whose policies bind it.
type Credentials struct{ Secrets, ServiceAccounts []string }

// Sources names each as Kind/name.
func (c Credentials) Sources() (all []string) {
	for _, name := range c.Secrets {
		all = append(all, "Secret/"+name)
	}
	for _, name := range c.ServiceAccounts {
		all = append(all, "ServiceAccount/"+name)
	}
	return all
}

// Credentials returns them.
func (i *Issuer) Credentials() Credentials {
	var all Credentials
	if secret := i.KeySecret(); secret != "" {
		all.Secrets = []string{secret}
	}
	if i.ACME != nil {
		all.Secrets = append(all.Secrets, i.ACME.secrets()...)
	}
	return all
}

// URLs are those to put on the certificates that it signs.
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
	case count(i.SelfSigned != nil, i.CA != nil, i.ACME != nil) != 1:
		return fieldError("", "give exactly one of selfSigned: {}, ca and acme")
	case i.ACME != nil:
		return i.ACME.check()
	case i.SelfSigned != nil:
		return checkURIs("selfSigned.crlDistributionPoints", i.SelfSigned.CRLDistributionPoints)
	}
	return cmp.Or(
		objectName("ca.secretName", i.CA.SecretName),
		checkURIs("ca.crlDistributionPoints", i.CA.CRLDistributionPoints),
		checkURIs("ca.ocspServers", i.CA.OCSPServers),
		checkURIs("ca.issuingCertificateURLs", i.CA.IssuingCertificateURLs))
}
