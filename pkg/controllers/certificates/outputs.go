package certificates

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// These are the keys of additionalOutputFormats in a Secret. The first two have the same names as in cert-manager.
const (
	keyDER          = "key.der"
	keyCombinedPEM  = "tls-combined.pem"
	keyFullChainPEM = "tls-full-chain.pem"
)

const trustStorePrefix = "truststore."

// keystore is a PKCS#12 or JKS keystore, as a spec asks for it.
type keystore struct {
	field, extension string
	password         spec.Verbatim
	passwordRef      *spec.KeyRef
	keys             func(pair *pki.Pair, password string) ([]byte, error)
	roots            func(roots []*x509.Certificate, password string) ([]byte, error)
}

func (k keystore) keysKey() string  { return "keystore." + k.extension }
func (k keystore) rootsKey() string { return trustStorePrefix + k.extension }

// keystoresOf returns the keystores that a spec asks for. PKCS#12 stores get defaultProfile if the spec names no profile.
func keystoresOf(c *spec.Certificate, defaultProfile string) []keystore {
	var stores []keystore
	if p := c.Keystores.PKCS12; p != nil && p.Create {
		profile := cmp.Or(p.Profile, defaultProfile)
		stores = append(stores, keystore{
			field: "keystores.pkcs12", extension: "p12", password: p.Password, passwordRef: p.PasswordSecretRef,
			keys: func(pair *pki.Pair, password string) ([]byte, error) { return pair.PKCS12(profile, password) },
			roots: func(roots []*x509.Certificate, password string) ([]byte, error) {
				return pki.PKCS12TrustStore(roots, profile, password)
			},
		})
	}
	if j := c.Keystores.JKS; j != nil && j.Create {
		stores = append(stores, keystore{
			field: "keystores.jks", extension: "jks", password: j.Password, passwordRef: j.PasswordSecretRef,
			keys:  func(pair *pki.Pair, password string) ([]byte, error) { return pair.JKS(j.Alias, password) },
			roots: pki.JKSTrustStore,
		})
	}
	return stores
}

// defaultProfile returns the PKCS#12 profile for pair if the spec names none. Stores that use RC2 keep it for as long as
// their certificate stays, so that neither an upgrade nor a new root changes what a program must be able to read.
func (s state) defaultProfile(pair *pki.Pair) string {
	sameCertificate := s.stored.Pair != nil && s.stored.Cert.Equal(pair.Cert)
	if sameCertificate && holdsRC2(s.secret) {
		return pki.RC2Profile
	}
	return pki.DefaultPKCS12Profile
}

func holdsRC2(secret *corev1.Secret) bool {
	store := keystore{extension: "p12"}
	return secret != nil && (pki.UsesRC2(secret.Data[store.keysKey()]) || pki.UsesRC2(secret.Data[store.rootsKey()]))
}

// keystoreWarning warns of PKCS#12 stores that use RC2 although the spec does not ask for it. It returns "" if there are none.
func (s state) keystoreWarning() string {
	store := s.spec.Keystores.PKCS12
	if store == nil || !store.Create || store.Profile != "" || !holdsRC2(s.secret) {
		return ""
	}
	return "keystore.p12 and truststore.p12 use RC2-40, which OpenSSL 3 cannot read; under keystores.pkcs12 set profile: Modern2023, " +
		"or profile: LegacyRC2 to keep them as they are"
}

func wantsFormat(c *spec.Certificate, format string) bool {
	return slices.Contains(c.AdditionalOutputFormats, spec.OutputFormat{Type: format})
}

// keysOf returns every key that a Certificate may write to its Secret.
func keysOf(c *spec.Certificate) []string {
	keys := []string{corev1.TLSPrivateKeyKey, corev1.TLSCertKey, names.CAKey}
	if c.IsCA {
		keys = append(keys, names.HistoryKey, names.PreviousKeysKey)
	}
	if wantsFormat(c, spec.FormatDER) {
		keys = append(keys, keyDER)
	}
	if wantsFormat(c, spec.FormatCombinedPEM) {
		keys = append(keys, keyCombinedPEM)
	}
	if wantsFormat(c, spec.FormatFullChainPEM) {
		keys = append(keys, keyFullChainPEM)
	}
	for _, store := range keystoresOf(c, pki.DefaultPKCS12Profile) {
		keys = append(keys, store.keysKey(), store.rootsKey())
	}
	return keys
}

// addOutputs adds the spec's other encodings of pair to data. A keystore that
// cannot be made is left as it was.
func (c *controller) addOutputs(ctx context.Context, s state, pair *pki.Pair, data storage.Data) error {
	if wantsFormat(s.spec, spec.FormatDER) {
		block, _ := pem.Decode(data[corev1.TLSPrivateKeyKey])
		data[keyDER] = block.Bytes
	}
	if wantsFormat(s.spec, spec.FormatCombinedPEM) {
		data[keyCombinedPEM] = slices.Concat(data[corev1.TLSPrivateKeyKey], []byte("\n"), data[corev1.TLSCertKey])
	}
	if wantsFormat(s.spec, spec.FormatFullChainPEM) {
		data[keyFullChainPEM] = pki.EncodeCertificates(pair.ChainWithRoot()...)
	}

	var failed error
	for _, store := range keystoresOf(s.spec, s.defaultProfile(pair)) {
		if err := c.addKeystore(ctx, store, pair, data); err != nil {
			failed = err
			if s.secret != nil {
				data[store.keysKey()] = s.secret.Data[store.keysKey()]
				data[store.rootsKey()] = s.secret.Data[store.rootsKey()]
			}
		}
	}
	return failed
}

func (c *controller) addKeystore(ctx context.Context, store keystore, pair *pki.Pair, data storage.Data) error {
	password, err := c.passwordOf(ctx, store)
	if err != nil {
		return err
	}

	data[store.rootsKey()] = nil
	data[store.keysKey()], err = store.keys(pair, password)
	if err == nil && len(pair.Roots) > 0 {
		data[store.rootsKey()], err = store.roots(pair.Roots, password)
	}
	if pki.IsFIPSError(err) {
		return controllers.Problemf("NotAllowedInFIPS", "%s: %v; use only keystores.pkcs12, with profile: Modern2023 or Modern2026",
			store.field, err)
	}
	if err != nil {
		// The library's error is left out, since it might hold part of the password.
		return controllers.Problemf("InvalidPassword",
			"%s: the keystore cannot be made with this password; use one of printable ASCII", store.field)
	}
	return nil
}

func (c *controller) passwordOf(ctx context.Context, store keystore) (string, error) {
	ref := store.passwordRef
	if ref == nil {
		return string(store.password), nil
	}
	secret, err := c.secrets.Get(ctx, ref.Name)
	if err != nil {
		return "", err
	}
	if secret == nil || len(secret.Data[ref.Key]) == 0 {
		return "", controllers.Problemf("PasswordNotFound",
			"%s.passwordSecretRef: there is no Secret %s with a key %s, so the keystore is not kept current; create it",
			store.field, ref.Name, ref.Key)
	}
	// The password is not trimmed, since the workload reads the same bytes from the same Secret.
	return string(secret.Data[ref.Key]), nil
}
