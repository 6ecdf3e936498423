package certificates

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// yieldToCertManager returns a Problem while a running cert-manager serves the same annotations, and so writes the same Secret.
//
// The default Role cannot read cert-manager's resources, so the evidence is in the Secret. cert-manager writes by server-side apply,
// which leaves certlet's annotations in place, and it sets cert-manager.io/certificate-name whenever it issues. So a Secret that has
// that annotation, and certlet's fingerprint of another certificate, was written by cert-manager after certlet.
// The only sign that cert-manager has been uninstalled is that it fails to renew the certificate.
func (c *controller) yieldToCertManager(ctx context.Context, obj *objects.Object, secret *corev1.Secret) error {
	if !c.sharesAnnotations || obj.DerivedFrom == "" || secret == nil {
		return nil
	}
	writtenByBoth := secret.Annotations[names.FingerprintAnnotation] != "" && secret.Annotations[names.CertManagerCertificateName] != ""
	if !writtenByBoth {
		return nil
	}
	stored := storage.ReadTLS(secret)
	if stored.Pair == nil || stored.Recorded || storage.Reissues(stored.Requested()) {
		return nil
	}

	until := takeBackAt(obj.Certificate.Schedule().Granted(stored.Cert), stored.Cert.NotAfter)
	if !c.clock.Now().Before(until) {
		return nil
	}
	controllers.WakeAt(ctx, until)
	return controllers.Problemf("ServedByCertManager", "cert-manager has replaced the certificate in Secret %s, so certlet leaves it alone, "+
		"and takes it back at %s unless cert-manager has renewed it by then. "+
		"Once no cert-manager serves this namespace, hand it back sooner: certlet renew -n %s %s",
		secret.Name, dates.Format(until), obj.Namespace, obj.ID.Name)
}

// takeBackAt returns the time halfway between a certificate's renewal and its expiry. renewal is zero if renewal is disabled.
func takeBackAt(renewal, end time.Time) time.Time {
	if renewal.IsZero() {
		return end
	}
	return renewal.Add(end.Sub(renewal) / 2)
}
