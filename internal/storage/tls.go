package storage

import (
	"crypto"
	"encoding/json"
	"encoding/pem"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/pki"
)

// TLS is what a Secret holds.
type TLS struct {
	// Pair is nil if the Secret holds none that works, and Unusable says why.
	*pki.Pair
	Unusable error
	// History lists the previous roots of a self-signed CA.
	History pki.History
	// PreviousKeys are the keys of the roots in History, as far as they are known.
	PreviousKeys []crypto.Signer

	// PolicyFrom are the credentials whose policies a CA's key inherits.
	PolicyFrom []string

	// Annotations are the Secret's.
	Annotations map[string]string

	// Recorded means that certlet stored this very certificate. If not, the
	// fields below describe another, and are left empty.
	Recorded bool
	Issuer   string
	Signer   Signer
	// Compromised is the ID of the most recent root above this CA that was declared compromised.
	Compromised string
	// SuppliedKey means that certlet did not generate the key of this CA.
	SuppliedKey bool
}

// KeyWasMade reports whether certlet generated the key of a CA.
func (c TLS) KeyWasMade() bool {
	if !c.Recorded || c.SuppliedKey {
		return false
	}
	// Earlier releases did not mark a CA that they took over, but its certificate shows that certlet did not sign it.
	signedHere := c.Signer == SelfSigned || c.Signer.IsCA()
	takenOver := c.Annotations[names.CertManagerCertificateName] != "" || (signedHere && !pki.HasCertletKeyID(c.Cert))
	return !takenOver
}

// ReadTLS returns the content of secret, which may be nil.
func ReadTLS(secret *corev1.Secret) TLS {
	if secret == nil {
		return TLS{Unusable: errors.New("the Secret does not exist")}
	}
	content := TLS{Annotations: secret.Annotations, PolicyFrom: strings.Fields(secret.Annotations[names.PolicyFromAnnotation])}
	pair, err := pki.ParsePair(secret.Data[corev1.TLSPrivateKeyKey], secret.Data[corev1.TLSCertKey], secret.Data[names.CAKey])
	if err != nil {
		content.Unusable = err
		return content
	}
	content.Recorded = secret.Annotations[names.FingerprintAnnotation] == pki.Fingerprint(pair.Cert)
	if !content.Recorded && pair.Cert.Issuer.CommonName == placeholderName {
		content.Unusable = errPlaceholder
		return content
	}
	content.Pair = pair
	content.History = pki.ParseHistory(secret.Data[names.HistoryKey], pair.Cert)
	if len(content.History) > 0 {
		content.PreviousKeys = parseKeys(secret.Data[names.PreviousKeysKey])
	}

	if content.Recorded {
		content.Issuer = secret.Annotations[names.IssuerNameAnnotation]
		content.Signer = Signer(secret.Annotations[names.SignerAnnotation])
		content.Compromised = secret.Annotations[names.CompromisedAnnotation]
		content.SuppliedKey = secret.Annotations[names.SuppliedKeyAnnotation] != ""
	}
	return content
}

// parseKeys returns the private keys in PEM text. It skips any block that it cannot read.
func parseKeys(text []byte) []crypto.Signer {
	var keys []crypto.Signer
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if key, err := pki.ParseKey(pem.EncodeToMemory(block)); err == nil {
			keys = append(keys, key)
		}
	}
	return keys
}

// PrivateKey is nil if there is no pair.
func (c TLS) PrivateKey() crypto.Signer {
	if c.Pair == nil {
		return nil
	}
	return c.Key
}

// WithKey returns a copy with another key. With nil, the copy has no previous keys either.
// The copy has its own Pair, so the caller may replace its chain and roots.
func (c TLS) WithKey(key crypto.Signer) TLS {
	if c.Pair != nil {
		c.Pair = new(*c.Pair)
		c.Key = key
	}
	if key == nil {
		c.PreviousKeys = nil
	}
	return c
}

// KeysOfHistory returns the keys that belong to a root in History. certlet keeps no other old key.
func (c TLS) KeysOfHistory(keys []crypto.Signer) []crypto.Signer {
	return slices.DeleteFunc(slices.Clone(keys), func(key crypto.Signer) bool {
		return key == nil || !slices.ContainsFunc(c.History, func(past pki.Retired) bool {
			return pki.SameKey(key.Public(), past.Root.PublicKey)
		})
	})
}

// IsRoot reports whether the content is a self-signed CA.
func (c TLS) IsRoot() bool { return c.Pair != nil && c.Cert.IsCA && pki.SelfSigned(c.Cert) }

// Data returns the keys in which the content is stored.
func (c TLS) Data(pkcs8 bool) (Data, error) {
	key, err := pki.EncodeKey(c.Key, pkcs8)
	if err != nil {
		return nil, err
	}
	data := Data{
		corev1.TLSPrivateKeyKey: key,
		corev1.TLSCertKey:       pki.EncodeCertificates(c.FullChain()...),
		names.CAKey:             pki.EncodeCertificates(c.Roots...),
	}
	if c.IsRoot() {
		// kubectl apply of an older backup leaves these behind, with no owner.
		data[names.HistoryKey] = nil
		data[names.PreviousKeysKey] = nil
	}
	for _, previous := range c.KeysOfHistory(c.PreviousKeys) {
		text, err := pki.EncodeKey(previous, true)
		if err != nil {
			return nil, err
		}
		data[names.PreviousKeysKey] = append(data[names.PreviousKeysKey], text...)
	}
	if len(c.History) > 0 {
		data[names.HistoryKey], err = json.Marshal(c.History)
	}
	return data, err
}

// Secret returns current, which may be nil, with data and the content's records.
// It removes the annotation certlet.io/request, since the write answers the request.
func (c TLS) Secret(current *corev1.Secret, name string, owner objects.ID, data Data) *corev1.Secret {
	next := SecretWith(current, name, owner, data)
	if current == nil {
		next.Type = corev1.SecretTypeTLS
	}
	suppliedKey := ""
	if c.SuppliedKey {
		suppliedKey = "true"
	}
	for key, value := range map[string]string{
		names.SuppliedKeyAnnotation: suppliedKey,
		names.FingerprintAnnotation: pki.Fingerprint(c.Cert),
		names.IssuerNameAnnotation:  c.Issuer,
		names.SignerAnnotation:      string(c.Signer),
		names.CompromisedAnnotation: c.Compromised,
		names.PolicyFromAnnotation:  strings.Join(c.PolicyFrom, " "),
		names.RequestAnnotation:     "",
	} {
		if value == "" {
			delete(next.Annotations, key)
		} else {
			metav1.SetMetaDataAnnotation(&next.ObjectMeta, key, value)
		}
	}
	return next
}
