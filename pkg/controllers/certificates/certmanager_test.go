package certificates_test

import (
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/testing/controllertest"
)

func putIngress(s *controllertest.Story, annotations string) {
	s.Apply("{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, annotations: {" + annotations + "}}, " +
		"spec: {tls: [{secretName: web, hosts: [web.example]}]}}")
	synctest.Wait()
}

// certManagerWrites stores a pair that lasts 90 days. Like cert-manager, which uses server-side apply, it leaves certlet's annotations.
func certManagerWrites(s *controllertest.Story) (written []byte) {
	leaf := s.ForeignLeaf(nil)
	key, err := pki.EncodeKey(leaf.Key, true)
	s.Must(err)
	s.ChangeSecret("web", func(secret *corev1.Secret) {
		secret.Data["tls.key"], secret.Data["tls.crt"] = key, leaf.PEM()
		secret.Annotations["cert-manager.io/certificate-name"] = "web"
		secret.Annotations["cert-manager.io/issuer-name"] = "certlet-ca"
	})
	synctest.Wait()
	return leaf.PEM()
}

func TestASecretThatCertManagerWritesIsYielded(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		expectYielded := func(written []byte) controllertest.KeyPair {
			s.T.Helper()
			s.ExpectCondition(objects.Certificate, "web", "Ready=False", "ServedByCertManager", "certlet renew")
			if string(s.Secret("web").Data["tls.crt"]) != string(written) {
				s.T.Fatal("certlet has replaced cert-manager's certificate")
			}
			return s.KeyPair("web")
		}
		putIngress(s, "cert-manager.io/cluster-issuer: certlet-ca, cert-manager.io/private-key-algorithm: ECDSA")
		s.ExpectCondition(objects.Certificate, "web", "Ready=True")

		theirs := expectYielded(certManagerWrites(s))
		s.Restart()
		s.Quietly(func() { s.Pass(60 * day) })
		s.ExpectKept(theirs)

		// cert-manager renews once, and is then uninstalled.
		theirs = expectYielded(certManagerWrites(s))
		s.Pass(73 * day)
		s.ExpectKept(theirs)
		s.Pass(3 * day)
		s.ExpectReissued(theirs)
		s.ExpectCondition(objects.Certificate, "web", "Ready=True")

		theirs = expectYielded(certManagerWrites(s))
		s.Succeeds("renew", "web")
		s.ExpectReissued(theirs)
		s.ExpectCondition(objects.Certificate, "web", "Ready=True")
	}, "--cert-manager-annotations")
}

func TestStatusShowsAMistakeInCertManagersAnnotations(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		putIngress(s, "cert-manager.io/cluster-issuer: certlet-ca, cert-manager.io/ip-sans: nowhere")
		s.ExpectText(s.Fails("status", "ingress/web"), "InvalidAnnotation", "is not an IP address")
	}, "--cert-manager-annotations")
}

func TestStatusNamesTheFlagForCertManagersAnnotations(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		putIngress(s, "cert-manager.io/cluster-issuer: certlet-ca")
		s.ExpectText(s.Fails("status", "ingress/web"), "--cert-manager-annotations")
	})
}
