package identities_test

import (
	"crypto/x509"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/testing/controllertest"
)

const (
	withIdentities = "--controllers=*,identities"
	// podsPolicy allows no address and no short name.
	podsPolicy = `[{dnsNames: ["**.{namespace}.svc", "**.{namespace}.svc.*"], commonNames: [shop], uris: ["spiffe://**/ns/team/sa/shop"]}]`
)

func TestStatusFollowsThePodsIssuer(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		s.Pass(time.Second)
		s.ExpectText(s.Exits(2, "status"), "no pod can get an identity: there is no Issuer pods")

		s.PutObject(objects.Issuer, "pods", "selfSigned: {}")
		s.Pass(time.Second)
		s.ExpectText(s.Exits(2, "status"), "--identity-issuer=pods is not a ca Issuer")

		s.PutObject(objects.Issuer, "pods", "ca: {secretName: certlet-ca}")
		s.AnnotateSecret("certlet-ca", names.ReplacesAnnotation, "pods")
		s.Pass(time.Minute)
		s.ExpectText(s.Succeeds("status", "certlet-signer"), "Issuer pods signs for pods")
	}, withIdentities, "--identity-issuer=pods")
}

func TestStatusFollowsThePolicyWithNoRenewal(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		s.Pass(time.Second)
		s.AnnotateSecret("certlet-ca", names.PolicyAnnotation, `[{dnsNames: ["**"]}]`)
		s.Pass(time.Second)
		s.ExpectText(s.Exits(2, "status"), "PolicyDenied", "allows no SPIFFE ID of theirs")

		s.Put(replica("shop", "ReplicaSet"), replica("admin", "ReplicaSet", func(pod *corev1.Pod) { pod.Spec.ServiceAccountName = "admin" }))
		s.AnnotateSecret("certlet-ca", names.PolicyAnnotation, `[{dnsNames: ["**"], commonNames: ["*"], uris: ["`+spiffeID+`"]}]`)
		s.Pass(time.Second)
		s.ExpectText(s.Exits(2, "status"), "pod admin cannot get or renew its identity", "/sa/admin")

		s.Must(s.Client.CoreV1().Pods(controllertest.Namespace).Delete(s.Context(), "admin", *metav1.NewDeleteOptions(0)))
		s.Pass(2 * time.Minute)
		s.Succeeds("status")
		s.Quietly(func() { s.Pass(time.Hour) })
	}, withIdentities, clusterDomain)
}

func TestStatusHearsOfANewPodThatIsRefused(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		s.Pass(time.Second)
		s.AnnotateSecret("certlet-ca", names.PolicyAnnotation, `[{dnsNames: ["**"], commonNames: ["*"], uris: ["`+spiffeID+`-other"]}]`)
		s.Pass(time.Second)
		s.Succeeds("status", "certlet-signer")

		s.Put(replica("shop", "ReplicaSet"))
		request := signing.IdentityRequest{CSR: s.CSR(x509.CertificateRequest{})}
		if _, err := signing.Call[signing.Identity](s.Context(), callerOf(s.Scene, "shop"), signing.IdentityPath, request); err == nil {
			t.Fatal("the pod got an identity")
		}
		s.Pass(time.Second)
		s.ExpectText(s.Exits(2, "status"), "pod shop cannot get or renew its identity")
	}, withIdentities, clusterDomain)
}

func TestStatusNamesThePodsThatLackAnIdentity(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		forgotten := newPod("forgotten")
		forgotten.Annotations = map[string]string{names.IdentityAnnotation: "true"}
		waiting := replica("waiting", "ReplicaSet", func(pod *corev1.Pod) {
			pod.Status.StartTime = new(metav1.Now())
			pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "certlet-agent", Started: new(false)}}
		})
		s.Put(replica("shop", "ReplicaSet"), waiting, newPod("plain"))
		s.Pass(time.Second)
		s.Succeeds("status")

		s.Put(forgotten)
		s.Pass(time.Minute)
		s.ExpectText(s.Exits(2, "status"), "forgotten", "NotInjected", "waiting", "NoIdentity")
		s.ExpectText(s.Exits(2, "status", "pod/waiting"), "kubectl logs -n team waiting -c certlet-agent")
		s.Succeeds("status", "pod/shop")

		// Nothing of certlet's is left after this, as after an uninstall.
		s.StopDaemon()
		s.RemoveObject(objects.Certificate, "certlet-signer")
		s.RemoveObject(objects.Issuer, "certlet-ca")
		s.ExpectText(s.Exits(2, "status", "pod/shop"), "cannot get or renew its identity")
	}, withIdentities)
}
