package spec

import (
	"cmp"
	"crypto/x509"
	"slices"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/pki"
)

const maxSources = 100

// Bundle gathers roots into one ConfigMap or Secret.
type Bundle struct {
	// Sources are where the root certificates come from. List 1 to 100 sources, and set exactly one field in each.
	Sources []BundleSource `json:"sources"`
	// Target is where certlet writes the roots. Set exactly one of configMap and secret.
	Target BundleTarget `json:"target"`
}

// BundleSource is one place that roots come from.
type BundleSource struct {
	// Issuer is the name of an Issuer. The Bundle has that Issuer's roots, and follows its rotations.
	Issuer string `json:"issuer,omitempty"`
	// Secret is a Secret with certificates. The default key is ca.crt.
	Secret *KeyRef `json:"secret,omitempty"`
	// ConfigMap is a ConfigMap with certificates. The default key is ca.crt.
	ConfigMap *KeyRef `json:"configMap,omitempty"`
	// InLine is certificates as PEM.
	InLine string `json:"inLine,omitempty"`
	// UseDefaultCAs adds the public roots that are built into certlet.
	UseDefaultCAs *bool `json:"useDefaultCAs,omitempty"`

	inLine pki.Roots
}

// BundleTarget is the ConfigMap or Secret to which a Bundle writes its roots.
type BundleTarget struct {
	// ConfigMap is the ConfigMap to write. The default key is ca.crt.
	ConfigMap *KeyRef `json:"configMap,omitempty"`
	// Secret is the Secret to write. The default key is ca.crt.
	Secret *KeyRef `json:"secret,omitempty"`
	// AdditionalFormats are the files to write beside the PEM.
	AdditionalFormats BundleFormats `json:"additionalFormats,omitzero"`
}

func (BundleTarget) refused() map[string]string {
	return map[string]string{"namespaceSelector": "certlet writes to its own namespace only; remove it"}
}

// BundleFormats are the encodings to write beside PEM.
type BundleFormats struct {
	// PKCS12 is a PKCS#12 trust store, as Java uses.
	PKCS12 *TrustStore `json:"pkcs12,omitempty"`
	// CRL is a PEM file with the certificate revocation lists (CRLs) of the Issuers among the sources.
	CRL *CRLFile `json:"crl,omitempty"`
	// JKS is a Java trust store in the older JKS format.
	JKS *JKSTrustStore `json:"jks,omitempty"`
}

// CRLFile holds, as PEM, the revocation lists of the issuer sources.
type CRLFile struct {
	// Key is the data key under which certlet writes the CRLs in the target. The default is ca.crl.
	Key string `json:"key,omitempty"`
}

// JKSTrustStore is a JKS file of roots.
type JKSTrustStore struct {
	// Key is the data key under which certlet writes the store in the target.
	Key string `json:"key"`
	// Password is the password that protects the store's integrity. The default is "changeit".
	Password Verbatim `json:"password,omitempty"`
}

// TrustStore is a PKCS#12 file of roots. Without a password it is not encrypted.
type TrustStore struct {
	// Key is the data key under which certlet writes the store in the target.
	Key string `json:"key"`
	// Password is the store's password. Without a password, the store is not encrypted.
	Password Verbatim `json:"password,omitempty"`
	// Profile is the set of algorithms. With a password, the default is Modern2023.
	// One of: LegacyDES, LegacyRC2, Modern2023, Modern2026, Passwordless.
	Profile string `json:"profile,omitempty"`
}

// ParseBundle reads a Bundle's spec.
func ParseBundle(text string) (*Bundle, error) { return parse(text, (*Bundle).check) }

// Certificates returns the certificates in InLine.
func (s *BundleSource) Certificates() []*x509.Certificate { return s.inLine.Certificates }

// Roots returns the certificates in InLine, with notes on whatever else InLine held.
func (s *BundleSource) Roots() pki.Roots { return s.inLine }

func (b *Bundle) check() error {
	if len(b.Sources) == 0 || len(b.Sources) > maxSources {
		return fieldError("sources", "give from 1 to %d", maxSources)
	}
	if err := b.Target.check(); err != nil {
		return err
	}
	if err := b.checkCRL(); err != nil {
		return err
	}
	if err := b.Target.checkJKS(); err != nil {
		return err
	}

	for i := range b.Sources {
		source := &b.Sources[i]
		path := index("sources", i)
		if err := source.check(path); err != nil {
			return err
		}
		if source.Reads(b.Target) {
			return fieldError(path, "is the target itself, so no root could ever leave; remove it")
		}
	}
	return nil
}

func (b *Bundle) checkCRL() error {
	const path = "target.additionalFormats.crl"
	formats := b.Target.AdditionalFormats
	if formats.CRL == nil {
		return nil
	}
	if !slices.ContainsFunc(b.Sources, func(s BundleSource) bool { return s.Issuer != "" }) {
		return fieldError(path, "takes the CRLs of the issuer sources, and there is none; add one")
	}

	formats.CRL.Key = cmp.Or(formats.CRL.Key, "ca.crl")
	key := formats.CRL.Key
	usedByPKCS12 := formats.PKCS12 != nil && key == formats.PKCS12.Key
	if key == b.Target.pemKey() || usedByPKCS12 {
		return fieldError(child(path, "key"), "is also the key of the roots; choose another")
	}
	return dataKey(child(path, "key"), key)
}

// Reads reports whether the source is the very key that a Bundle with this target writes.
func (s *BundleSource) Reads(target BundleTarget) bool {
	return sameKey(s.Secret, target.Secret) || sameKey(s.ConfigMap, target.ConfigMap)
}

func sameKey(a, b *KeyRef) bool { return a != nil && b != nil && *a == *b }

func (s *BundleSource) check(path string) (err error) {
	switch {
	case count(s.Issuer != "", s.Secret != nil, s.ConfigMap != nil, s.InLine != "", s.UseDefaultCAs != nil) != 1:
		return fieldError(path, "give exactly one of issuer, secret, configMap, inLine and useDefaultCAs")
	case s.Issuer != "":
		return objectName(child(path, "issuer"), s.Issuer)
	case s.Secret != nil:
		return s.Secret.check(child(path, "secret"), names.CAKey)
	case s.ConfigMap != nil:
		return s.ConfigMap.check(child(path, "configMap"), names.CAKey)
	case s.InLine != "":
		s.inLine, err = pki.ParseRoots([]byte(s.InLine))
		return at(child(path, "inLine"), err)
	}
	return nil
}

func (t *BundleTarget) check() error {
	if err := t.checkObject(); err != nil {
		return err
	}
	return t.checkPKCS12()
}

func (t *BundleTarget) checkObject() error {
	switch {
	case count(t.ConfigMap != nil, t.Secret != nil) != 1:
		return fieldError("target", "give exactly one of configMap and secret")
	case t.Secret != nil:
		if err := targetSecret("target.secret.name", t.Secret.Name); err != nil {
			return err
		}
		return t.Secret.check("target.secret", names.CAKey)
	case t.ConfigMap.Name == records.BuiltinBundle:
		return fieldError("target.configMap.name", "%s is the built-in CA's; choose another name", records.BuiltinBundle)
	}
	return t.ConfigMap.check("target.configMap", names.CAKey)
}

// pemKey returns the key of the target under which the roots are written as PEM.
func (t *BundleTarget) pemKey() string { return cmp.Or(t.ConfigMap, t.Secret).Key }

func (t *BundleTarget) checkPKCS12() error {
	const path = "target.additionalFormats.pkcs12"
	store := t.AdditionalFormats.PKCS12
	if store == nil {
		return nil
	}
	if store.Key == t.pemKey() {
		return fieldError(child(path, "key"), "is also the key of the PEM bundle; choose another")
	}
	if store.Password != "" || store.Profile != "" {
		store.Profile = cmp.Or(store.Profile, pki.DefaultPKCS12Profile)
		if err := checkProfile(child(path, "profile"), &store.Profile); err != nil {
			return err
		}
	}
	if store.Profile == pki.PasswordlessProfile && store.Password != "" {
		return passwordNotUsed(path)
	}
	return dataKey(child(path, "key"), store.Key)
}

func (t *BundleTarget) checkJKS() error {
	const path = "target.additionalFormats.jks.key"
	formats := t.AdditionalFormats
	if formats.JKS == nil {
		return nil
	}
	formats.JKS.Password = cmp.Or(formats.JKS.Password, "changeit")

	key := formats.JKS.Key
	usedByPKCS12 := formats.PKCS12 != nil && key == formats.PKCS12.Key
	usedByCRL := formats.CRL != nil && key == formats.CRL.Key
	if key == t.pemKey() || usedByPKCS12 || usedByCRL {
		return fieldError(path, "is also the key of another format; choose another")
	}
	return dataKey(path, key)
}

// String names the object, such as "ConfigMap trust".
func (t BundleTarget) String() string {
	if t.Secret != nil {
		return "Secret " + t.Secret.Name
	}
	return "ConfigMap " + t.ConfigMap.Name
}
