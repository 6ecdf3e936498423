package storage

import (
	"crypto/x509"
	"encoding/json"
	"math/big"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/pkg/controllers"
)

// RevocationRequest is the Secret certlet-revoke.<hash>. certlet revoke makes it, and the daemon deletes it when it is done.
type RevocationRequest struct {
	Issuer string `json:"issuer"`
	// Certificate is the one to revoke. If the user knows only its serial number, Serial is set in its place.
	Certificate pki.DER              `json:"certificate,omitzero"`
	Serial      *big.Int             `json:"serial,omitempty"`
	Reason      pki.RevocationReason `json:"reason"`
	// Problem is why it is not done yet. RetryAt is the zero time if it never will be.
	Problem *controllers.Problem `json:"problem,omitempty"`
	RetryAt time.Time            `json:"retryAt,omitzero"`
}

// SerialNumber is that of the certificate to revoke.
func (r *RevocationRequest) SerialNumber() *big.Int {
	if r.Certificate.Certificate == nil {
		return r.Serial
	}
	return r.Certificate.SerialNumber
}

// IsOn reports whether a CRL of the request's Issuer lists the certificate.
func (r *RevocationRequest) IsOn(list *x509.RevocationList) bool {
	if r.Certificate.Certificate == nil {
		return pki.ListsSerial(list, r.Serial)
	}
	return pki.Revokes(list, r.Certificate.Certificate)
}

// Name is the name of the Secret with the request.
func (r *RevocationRequest) Name() string {
	if r.Certificate.Certificate == nil {
		return records.Revocation.Name(names.Hash([]byte(r.Issuer + " " + pki.SerialText(r.Serial))))
	}
	return RevocationRequestName(r.Certificate.Certificate)
}

// RevocationRequestName is the name of the Secret with the request to revoke cert.
func RevocationRequestName(cert *x509.Certificate) string {
	return records.Revocation.Name(names.Hash(cert.Raw))
}

// ReadRevocationRequest returns the request in a Secret. It returns nil if the Secret is nil, or holds none.
func ReadRevocationRequest(secret *corev1.Secret) *RevocationRequest {
	if secret == nil || !records.Revocation.Matches(secret.Name) {
		return nil
	}
	if request := ReadState[RevocationRequest](secret); request.SerialNumber() != nil {
		return &request
	}
	return nil
}

// Secret returns a copy of current, or a new Secret if that is nil, that holds the request.
func (r *RevocationRequest) Secret(current *corev1.Secret) (*corev1.Secret, error) {
	next := current.DeepCopy()
	if next == nil {
		next = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: r.Name()}}
		metav1.SetMetaDataLabel(&next.ObjectMeta, names.ManagedLabel, "true")
	}
	text, err := json.Marshal(r)
	next.Data = map[string][]byte{names.StateKey: text}
	return next, err
}
