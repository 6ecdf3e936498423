package spec

import (
	"cmp"
	"crypto/x509"
	"maps"
	"slices"
	"strings"
	"time"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/pki"
)

const (
	defaultLifetime = 90 * day
	minLifetime     = time.Hour
	minRSASize      = 2048
	maxRSASize      = 8192
)

// Certificate has the fields, defaults and meaning of cert-manager.io/v1.
type Certificate struct {
	// SecretName is the Secret that gets tls.key, tls.crt and ca.crt.
	SecretName string `json:"secretName"`
	// SecretTemplate is a set of labels and annotations to put on the Certificate's Secret.
	SecretTemplate *Metadata `json:"secretTemplate,omitempty"`
	// IssuerRef is the Issuer that signs. The default is the built-in CA.
	IssuerRef IssuerRef `json:"issuerRef,omitzero"`
	// FallbackIssuerRef is a second Issuer. It signs when the first Issuer is failing and the certificate is missing or nearly expired.
	FallbackIssuerRef *IssuerRef `json:"fallbackIssuerRef,omitempty"`

	// CommonName is the subject's common name (CN). TLS clients ignore it. PostgreSQL and Kubernetes use it as the user name.
	CommonName string `json:"commonName,omitempty"`
	// Subject is the subject's attributes other than the common name.
	Subject *Subject `json:"subject,omitempty"`
	// LiteralSubject is the whole subject with its attributes in order, such as CN=web,O=Shop. Use it instead of commonName and subject.
	LiteralSubject string `json:"literalSubject,omitempty"`
	// DNSNames are the host names. A wildcard is allowed.
	DNSNames []string `json:"dnsNames,omitempty"`
	// IPAddresses are the IPv4 and IPv6 addresses.
	IPAddresses []string `json:"ipAddresses,omitempty"`
	// URIs are the URIs, such as a SPIFFE ID.
	URIs []string `json:"uris,omitempty"`
	// EmailAddresses are the email addresses.
	EmailAddresses []string `json:"emailAddresses,omitempty"`
	// OtherNames are alternative names of other types, such as a user principal name.
	OtherNames []OtherName `json:"otherNames,omitempty"`

	// Duration is the lifetime to ask for: at least 1h, and by default 90d.
	Duration *Duration `json:"duration,omitempty"`
	// RenewBefore is how long before expiry to renew: at least 5m, and by default a third of the lifetime.
	RenewBefore *Duration `json:"renewBefore,omitempty"`
	// RenewBeforePercentage is the percentage of the lifetime that is left when certlet renews, from 1 to 99. Use it instead of
	// renewBefore.
	RenewBeforePercentage *int     `json:"renewBeforePercentage,omitempty"`
	Renewal               *Renewal `json:"renewal,omitempty"`

	// IsCA makes the certificate a CA, which can sign other certificates.
	IsCA bool `json:"isCA,omitempty"`
	// Usages are what the key may be used for. The default is digital signature and key encipherment.
	// One of: any, cert sign, client auth, code signing, content commitment, crl sign, data encipherment, decipher only, digital
	// signature, email protection, encipher only, ipsec end system, ipsec tunnel, ipsec user, key agreement, key encipherment, microsoft
	// sgc, netscape sgc, ocsp signing, s/mime, server auth, signing, timestamping.
	Usages          []string         `json:"usages,omitempty"`
	NameConstraints *NameConstraints `json:"nameConstraints,omitempty"`
	// SignatureAlgorithm is the algorithm with which the Issuer signs. The default depends on the Issuer's key.
	// One of: ECDSAWithSHA256, ECDSAWithSHA384, ECDSAWithSHA512, PureEd25519, SHA256WithRSA, SHA384WithRSA, SHA512WithRSA.
	SignatureAlgorithm string     `json:"signatureAlgorithm,omitempty"`
	PrivateKey         PrivateKey `json:"privateKey,omitzero"`

	Keystores Keystores `json:"keystores,omitzero"`
	// AdditionalOutputFormats are more encodings to add to the Secret.
	AdditionalOutputFormats []OutputFormat `json:"additionalOutputFormats,omitempty"`

	request  pki.Request
	renewal  pki.Renewal
	warnings []string
}

func (Certificate) refused() map[string]string {
	return map[string]string{
		"revisionHistoryLimit":  "certlet makes no CertificateRequests, so there is no history to limit; remove it",
		"encodeUsagesInRequest": "certlet signs local certificates directly, and never sends usages to an ACME CA; remove it",
	}
}

// Metadata is labels and annotations to put on an object.
type Metadata struct {
	// Labels are the labels to add.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are the annotations to add.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// PrivateKey describes a certificate's key.
type PrivateKey struct {
	// Algorithm is the type of key. The default is RSA.
	// One of: RSA, ECDSA, Ed25519.
	Algorithm string `json:"algorithm,omitempty"`
	// Size is the key size in bits. For RSA it is 2048 (the default) or more. For ECDSA it is 256 (the default), 384 or 521.
	// One of: 256, 384, 521, 2048, 3072, 4096, 8192.
	Size int `json:"size,omitempty"`
	// Encoding is the encoding of tls.key. The default is PKCS1. One of: PKCS1, PKCS8.
	Encoding string `json:"encoding,omitempty"`
	// RotationPolicy says whether certlet generates a new key at each renewal. The default is Always. One of: Always, Never.
	RotationPolicy string `json:"rotationPolicy,omitempty"`
}

// PKCS8 reports whether the key is to be stored as PKCS#8.
func (k PrivateKey) PKCS8() bool { return k.Encoding == "PKCS8" }

// Reused reports whether a renewal keeps the key.
func (k PrivateKey) Reused() bool { return k.RotationPolicy == "Never" }

// ParseCertificate reads a Certificate's spec.
func ParseCertificate(text string) (*Certificate, error) { return parse(text, (*Certificate).check) }

// Override sets the fields that text gives, and leaves the other fields unchanged.
func (c *Certificate) Override(text string) error {
	if err := decode(text, c); err != nil {
		return blameVariables(text, func(*Certificate) error { return nil }, err)
	}
	return nil
}

// Request is the certificate that the spec asks for.
func (c *Certificate) Request() *pki.Request { return &c.request }

// WithRequest returns a copy that asks for another certificate, such as the one that a policy allows.
func (c *Certificate) WithRequest(request *pki.Request) *Certificate {
	if request == &c.request {
		return c
	}
	other := *c
	other.request = *request
	if request.MaxLifetime > 0 {
		// Scale renewBefore down with the lifetime. A value that suits the requested duration could be nearly all of a shortened one.
		other.renewal.Before = time.Duration(float64(c.renewal.Before) * float64(request.Lifetime) / float64(c.request.Lifetime))
		other.renewal.Asked = request.Lifetime
	}
	return &other
}

// Schedule returns the rules for when to renew the certificate.
func (c *Certificate) Schedule() pki.Renewal { return c.renewal }

func (c *Certificate) check() error {
	if err := targetSecret("secretName", c.SecretName); err != nil {
		return err
	}
	if err := c.SecretTemplate.check("secretTemplate"); err != nil {
		return err
	}
	if err := c.IssuerRef.check("issuerRef"); err != nil {
		return err
	}
	if err := c.checkFallback(); err != nil {
		return err
	}
	if err := c.checkSubject(); err != nil {
		return err
	}
	if err := c.checkNames(); err != nil {
		return err
	}
	if err := c.checkConstraints(); err != nil {
		return err
	}
	if err := c.checkKey(); err != nil {
		return err
	}
	if err := c.checkUsages(); err != nil {
		return err
	}
	if err := c.checkLifetime(); err != nil {
		return err
	}
	if err := c.checkRenewal(); err != nil {
		return err
	}
	return c.checkOutputs()
}

func (c *Certificate) checkFallback() error {
	const path = "fallbackIssuerRef"
	if c.FallbackIssuerRef == nil {
		return nil
	}
	if err := c.FallbackIssuerRef.check(path); err != nil {
		return err
	}
	switch {
	case c.FallbackIssuerRef.Name == c.IssuerRef.Name:
		return fieldError(path, "is the same as issuerRef; name another Issuer, or remove it")
	case c.IsCA:
		return fieldError(path, "would move a CA, and all below it, to another root; remove it")
	}
	return nil
}

func (m *Metadata) check(path string) error {
	if m == nil {
		return nil
	}
	// Some of certlet's and cert-manager's labels and annotations grant permissions. The author of a spec must not be able to set
	// them.
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(m.Labels)), slices.Sorted(maps.Keys(m.Annotations))) {
		lower := strings.ToLower(key)
		if strings.HasPrefix(lower, names.Prefix) || strings.HasPrefix(lower, names.CertManagerPrefix) {
			return fieldError(path, "%q is certlet's or cert-manager's to set; remove it", truncate(key))
		}
	}

	problems := metavalidation.ValidateLabels(m.Labels, field.NewPath(path, "labels"))
	problems = append(problems, apivalidation.ValidateAnnotations(m.Annotations, field.NewPath(path, "annotations"))...)
	if len(problems) > 0 {
		first := slices.MinFunc(problems, func(a, b *field.Error) int { return cmp.Compare(a.Error(), b.Error()) })
		return fieldError(first.Field, "%s", diag.Truncate(first.ErrorBody(), maxQuotedError))
	}
	return nil
}

var signatureAlgorithms = map[string]x509.SignatureAlgorithm{
	"":                x509.UnknownSignatureAlgorithm,
	"SHA256WithRSA":   x509.SHA256WithRSA,
	"SHA384WithRSA":   x509.SHA384WithRSA,
	"SHA512WithRSA":   x509.SHA512WithRSA,
	"ECDSAWithSHA256": x509.ECDSAWithSHA256,
	"ECDSAWithSHA384": x509.ECDSAWithSHA384,
	"ECDSAWithSHA512": x509.ECDSAWithSHA512,
	"PureEd25519":     x509.PureEd25519,
}

func (c *Certificate) checkKey() error {
	key := &c.PrivateKey
	key.Encoding = strings.ReplaceAll(key.Encoding, "#", "")
	if err := oneOf("privateKey.algorithm", &key.Algorithm, pki.RSA, pki.ECDSA, pki.Ed25519); err != nil {
		return err
	}
	if err := oneOf("privateKey.encoding", &key.Encoding, "PKCS1", "PKCS8"); err != nil {
		return err
	}
	if err := oneOf("privateKey.rotationPolicy", &key.RotationPolicy, "Always", "Never"); err != nil {
		return err
	}
	if err := oneOf("signatureAlgorithm", &c.SignatureAlgorithm, slices.Sorted(maps.Keys(signatureAlgorithms))...); err != nil {
		return err
	}
	if err := c.checkKeySize(); err != nil {
		return err
	}

	c.request.Key = pki.KeyType{Algorithm: key.Algorithm, Size: key.Size}
	c.request.Signature = signatureAlgorithms[c.SignatureAlgorithm]
	return nil
}

func (c *Certificate) checkKeySize() error {
	key := &c.PrivateKey
	switch key.Algorithm {
	case pki.RSA:
		key.Size = cmp.Or(key.Size, minRSASize)
		if key.Size < minRSASize || key.Size > maxRSASize {
			return fieldError("privateKey.size", "an RSA key has from %d to %d bits, not %d", minRSASize, maxRSASize, key.Size)
		}
		if key.Size%1024 != 0 {
			c.warn("privateKey.size", "some CAs and clients refuse an RSA key of %d bits; use 2048, 3072 or 4096", key.Size)
		}
	case pki.ECDSA:
		key.Size = cmp.Or(key.Size, 256)
		if !slices.Contains([]int{256, 384, 521}, key.Size) {
			return fieldError("privateKey.size", "an ECDSA key has 256, 384 or 521 bits, not %d", key.Size)
		}
	default:
		if key.Size != 0 && key.Size != 256 {
			c.warn("privateKey.size", "has no effect, since an Ed25519 key has one size; remove it")
		}
		key.Size = 0
	}
	return nil
}
