package storage

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
)

// Requested returns what someone asked certlet to do with secret, which may be nil.
func Requested(secret *corev1.Secret) string {
	if secret == nil {
		return ""
	}
	return TLS{Annotations: secret.Annotations}.Requested()
}

// Requested returns what someone asked certlet to do with the Secret.
func (c TLS) Requested() string {
	return strings.ToLower(strings.TrimSpace(c.Annotations[names.RequestAnnotation]))
}

// Reissues reports whether a request asks for a new certificate.
func Reissues(request string) bool {
	return request == names.RequestRenew || request == names.RequestRotate || request == names.RequestCompromised
}

// WarnOfUnknownRequest writes a Warning if certlet does not know the request. The next write removes such a request.
func WarnOfUnknownRequest(ctx context.Context, request string, report *objects.Report) {
	if request != "" && request != names.RequestDropPrevious && !Reissues(request) {
		report.Warn(ctx, "UnknownRequest", fmt.Sprintf(
			"%s is %.40q, which means nothing, and is removed; use certlet renew or certlet rotate-ca", names.RequestAnnotation, request))
	}
}
