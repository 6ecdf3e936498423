package bundles

import (
	"crypto/x509"
	"slices"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// trustStores are a Bundle's roots in PKCS#12 and JKS.
type trustStores struct {
	files storage.Data
	// refused are the keys of the stores that FIPS 140-only mode forbids, and refusal is the Problem with the last of them.
	// They must not hold up the other formats.
	refused []string
	refusal error
}

// encodeStores makes the stores that a target asks for.
func encodeStores(roots []*x509.Certificate, target spec.BundleTarget) (trustStores, error) {
	stores := trustStores{files: storage.Data{}}
	for _, format := range storeFormats(target) {
		file, err := format.encode(roots)
		switch {
		case pki.IsFIPSError(err):
			stores.refused = append(stores.refused, format.key)
			stores.refusal = controllers.Problemf("NotAllowedInFIPS",
				"%s: %v, so only the other formats are kept current; use pkcs12, with profile: Modern2023 or Modern2026", format.field, err)
		case err != nil:
			return stores, controllers.Problemf("InvalidPassword",
				"%s: the store cannot be made with this password; use one of printable ASCII", format.field)
		default:
			stores.files[format.key] = file
		}
	}
	return stores, nil
}

// keepRefused takes the refused stores from what the target holds, so that the pods which read them keep working.
// It does not once a root leaves the Bundle, since they must not go on trusting that root.
func (s trustStores) keepRefused(last published, roots []*x509.Certificate) {
	hasLeft := func(root *x509.Certificate) bool { return !pki.HasCA(roots, root) }
	if !last.exists || slices.ContainsFunc(last.roots, hasLeft) {
		return
	}
	for _, key := range s.refused {
		if file := last.files[key]; len(file) > 0 {
			s.files[key] = file
		}
	}
}

type storeFormat struct {
	field, key string
	encode     func(roots []*x509.Certificate) ([]byte, error)
}

func storeFormats(target spec.BundleTarget) []storeFormat {
	var formats []storeFormat
	if store := target.AdditionalFormats.PKCS12; store != nil {
		formats = append(formats, storeFormat{"target.additionalFormats.pkcs12", store.Key, func(roots []*x509.Certificate) ([]byte, error) {
			return pki.PKCS12TrustStore(roots, store.Profile, string(store.Password))
		}})
	}
	if store := target.AdditionalFormats.JKS; store != nil {
		formats = append(formats, storeFormat{"target.additionalFormats.jks", store.Key, func(roots []*x509.Certificate) ([]byte, error) {
			return pki.JKSTrustStore(roots, string(store.Password))
		}})
	}
	return formats
}
