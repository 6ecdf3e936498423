package acmestate

import (
	"crypto/x509"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/acme"
	"github.com/certlet/certlet/internal/names"
)

// RenewalInfo is the annotation in which the orders controller passes on when the CA
// would like a Secret's certificate renewed.
type RenewalInfo struct {
	Certificate string    `json:"certificate"`
	Start       time.Time `json:"start,omitzero"`
	End         time.Time `json:"end,omitzero"`
	// AskAfter is set if the CA refused to answer before then.
	AskAfter time.Time `json:"askAfter,omitzero"`
}

// ReadRenewalInfo returns what the Secret has for cert. It has no Start if there is none.
func ReadRenewalInfo(secret *corev1.Secret, cert *x509.Certificate) RenewalInfo {
	var info RenewalInfo
	id := acme.CertificateID(cert)
	if json.Unmarshal([]byte(secret.Annotations[names.RenewalInfoAnnotation]), &info) != nil || info.Certificate != id {
		return RenewalInfo{Certificate: id}
	}
	return info
}

func (r RenewalInfo) String() string { return string(encode(r)) }

// Advice is the former name of RenewalInfo.
type Advice = RenewalInfo

// ReadAdvice is the former name of ReadRenewalInfo.
var ReadAdvice = ReadRenewalInfo
