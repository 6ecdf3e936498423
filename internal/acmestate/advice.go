package acmestate

import (
	"crypto/x509"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/acme"
	"github.com/certlet/certlet/internal/names"
)

// Advice is the annotation in which the orders controller passes on when the CA
// would like a Secret's certificate renewed.
type Advice struct {
	Certificate string    `json:"certificate"`
	Start       time.Time `json:"start,omitzero"`
	End         time.Time `json:"end,omitzero"`
	// AskAfter is set if the CA refused to answer before then.
	AskAfter time.Time `json:"askAfter,omitzero"`
}

// ReadAdvice returns the Secret's advice for cert. It has no Start if there is none.
func ReadAdvice(secret *corev1.Secret, cert *x509.Certificate) Advice {
	var advice Advice
	id := acme.CertificateID(cert)
	if json.Unmarshal([]byte(secret.Annotations[names.RenewalInfoAnnotation]), &advice) != nil || advice.Certificate != id {
		return Advice{Certificate: id}
	}
	return advice
}

func (a Advice) String() string { return string(encode(a)) }
