package agent

import (
	"crypto/fips140"
	"io/fs"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/certlet/certlet/internal/api/sidecar"
)

const (
	certFile       = "tls.crt"
	keyFile        = "tls.key"
	rootsFile      = "ca.crt"
	keystoreFile   = "keystore.p12"
	truststoreFile = "truststore.p12"
)

const (
	// public files can be read by every container, whatever user it runs as.
	public fs.FileMode = 0o644
	// private is the only mode of a key that PostgreSQL and libpq accept from a user other than root.
	private fs.FileMode = 0o600
)

type file struct {
	name    string
	content []byte
	mode    fs.FileMode
}

// encode returns the files that hold the identity.
func (i *identity) encode(formats sidecar.Formats) ([]file, error) {
	chain, key, err := i.svid.Marshal()
	if err != nil {
		return nil, err
	}
	roots, err := i.roots.Marshal()
	if err != nil {
		return nil, err
	}

	keyMode := public
	if i.oneUser {
		keyMode = private
	}
	files := []file{{certFile, chain, public}, {keyFile, key, keyMode}, {rootsFile, roots, public}}
	if !formats.PKCS12 {
		return files, nil
	}

	keystore, err := i.keystore()
	if err != nil {
		return nil, err
	}
	truststore, err := pkcs12.Modern2023.EncodeTrustStoreEntries(i.trustStoreEntries(), sidecar.StorePassword)
	if err != nil {
		return nil, err
	}
	return append(files, file{keystoreFile, keystore, keyMode}, file{truststoreFile, truststore, public}), nil
}

// keystore returns the key and its chain in PKCS#12. The library labels the key and its certificate with a SHA-1 hash, on which Go
// would panic in FIPS 140-only mode. The label only pairs the two, and protects nothing.
func (i *identity) keystore() (store []byte, err error) {
	fips140.WithoutEnforcement(func() {
		store, err = pkcs12.Modern2023.Encode(i.svid.PrivateKey, i.svid.Certificates[0], i.svid.Certificates[1:], sidecar.StorePassword)
	})
	return store, err
}

// trustStoreEntries gives each root an alias of its own. Java keeps only one of the entries that share an alias, and two roots
// can have the same name.
func (i *identity) trustStoreEntries() []pkcs12.TrustStoreEntry {
	var entries []pkcs12.TrustStoreEntry
	for _, root := range i.roots.X509Authorities() {
		entries = append(entries, pkcs12.TrustStoreEntry{Cert: root, FriendlyName: fingerprint(root)})
	}
	return entries
}
