package identities_test

import (
	"context"
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/testing/controllertest"
)

// answers has the pod ask, and checks the whole answer.
func answers(check func(*controllertest.Scene, signing.Identity)) act {
	return func(ctx context.Context, s *controllertest.Scene) error {
		request := signing.IdentityRequest{CSR: s.CSR(x509.CertificateRequest{})}
		answer, err := signing.Call[signing.Identity](ctx, callerOf(s, "shop"), signing.IdentityPath, request)
		if err == nil {
			check(s, answer)
		}
		return err
	}
}

func askingFor(duration string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Annotations = map[string]string{names.IdentityDurationAnnotation: duration} }
}

func lasts(want time.Duration, warning string) act {
	return answers(func(s *controllertest.Scene, answer signing.Identity) {
		leaf := s.Leaf(answer.Certificate)
		warnings := strings.Join(answer.Warnings, "\n")
		if life := leaf.NotAfter.Sub(leaf.NotBefore) - pki.Backdate; life != want || (warnings == "") != (warning == "") {
			s.T.Errorf("it lasts %s, with the warnings %q", life, warnings)
		}
		s.ExpectText(warnings, warning)
	})
}

func TestAPodsOwnDuration(t *testing.T) {
	run(t, []controllertest.Case{
		{Name: "a pod may ask for less", Prepare: runningWith(askingFor("5m")), Act: lasts(5*time.Minute, "")},
		{Name: "a pod may ask for a day", Prepare: runningWith(askingFor(" 1D ")), Act: lasts(24*time.Hour, "")},
		{
			Name:    "a pod that asks for more gets the flag's limit, and is told",
			Flags:   []string{"--identity-max-duration=2h"},
			Prepare: runningWith(askingFor("7d")),
			Act:     lasts(2*time.Hour, "limited to 2h0m0s by certlet's --identity-max-duration"),
		}, {
			Name: "a policy limits it too",
			Prepare: func(s *controllertest.Scene) {
				runningWith(askingFor("8h"))(s)
				s.AnnotateSecret("certlet-ca", names.PolicyAnnotation, `[{commonNames: [shop], uris: ["`+spiffeID+`"], maxDuration: 3h}]`)
			},
			Act: lasts(3*time.Hour-pki.Backdate, "by the Issuer's policy"),
		},
		{Name: "a duration that is not one is refused", Prepare: runningWith(askingFor("soon")), Act: asks, Want: refused("InvalidAnnotation")},
	})
}

func TestWhatTheSidecarIsTold(t *testing.T) {
	container := func(user *int64) corev1.Container {
		return corev1.Container{
			VolumeMounts: []corev1.VolumeMount{{Name: "certlet-identity"}}, SecurityContext: &corev1.SecurityContext{RunAsUser: user},
		}
	}
	users := func(name string, want bool, ofPod *int64, sidecar corev1.Container, others ...corev1.Container) controllertest.Case {
		return controllertest.Case{
			Name: name,
			Prepare: runningWith(func(pod *corev1.Pod) {
				pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: ofPod}
				pod.Spec.InitContainers = []corev1.Container{sidecar}
				pod.Spec.Containers = others
			}),
			Act: answers(func(s *controllertest.Scene, answer signing.Identity) {
				if answer.OneUser != want {
					s.T.Errorf("OneUser is %t", answer.OneUser)
				}
			}),
		}
	}
	a, b, root := new(int64(999)), new(int64(101)), new(int64(0))

	run(t, []controllertest.Case{
		users("the pod's user is the one user", true, a, container(nil), container(nil)),
		users("so is a user that each container names", true, b, container(a), container(a)),
		users("a container that does not mount the files does not count", true, a, container(nil), container(nil), corev1.Container{}),
		users("an image's own user may be another", false, nil, container(a), container(nil)),
		users("a container has another user", false, a, container(nil), container(b)),
		users("root may change its user", false, root, container(nil), container(nil)),
		{
			Name:  "the endpoints are the TCP ports that are declared, or that a Service leads to",
			Given: service("web", "selector: {app: shop}"),
			Prepare: runningWith(func(pod *corev1.Pod) {
				pod.Spec.Containers = []corev1.Container{{Ports: []corev1.ContainerPort{{ContainerPort: 5432}, {ContainerPort: 53, Protocol: "UDP"}}}}
			}),
			Act: answers(func(s *controllertest.Scene, answer signing.Identity) {
				if got := fmt.Sprint(answer.Endpoints); got != "[10.0.0.7:443 10.0.0.7:5432]" {
					s.T.Errorf("the endpoints are %s", got)
				}
			}),
		},
	})
}

const renewalMetric = "certlet_identity_renewal_timestamp_seconds"

func TestARenewalIsDueUntilThePodHasGone(t *testing.T) {
	run(t, []controllertest.Case{{
		Name:    "the series outlasts a missed renewal, and not the pod",
		Prepare: running,
		Act:     asks,
		Check: func(s *controllertest.Scene) {
			want := fmt.Sprintf(`%s{identity="shop"} %g`, renewalMetric, float64(time.Now().Add(30*time.Minute).Unix()))
			time.Sleep(40 * time.Minute)
			s.ExpectText(strings.Join(s.Series(renewalMetric), "\n"), want)
			deletePod(s)
			time.Sleep(6 * time.Minute)
			if left := s.Series(renewalMetric); len(left) > 0 {
				s.T.Errorf("the pod has left %q", left)
			}
		},
	}})
}

func TestANewReplicaExpectsRunningPodsToRenew(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		isRunning := func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodRunning }
		plain := newPod("plain")
		isRunning(plain)
		s.Pass(time.Second)
		s.StopDaemon()
		s.Put(replica("shop", "ReplicaSet", isRunning), plain)

		due := time.Now().Add(30 * time.Minute)
		s.StartDaemon()
		s.Pass(time.Second)

		page, err := s.Network.Get(s.Context(), "http://"+controllertest.Namespace+":9402/metrics")
		s.Must(err)
		s.ExpectText(page, fmt.Sprintf(`%s{identity="shop"} %g`, renewalMetric, float64(due.Unix())))
		if strings.Contains(page, `identity="plain"`) {
			s.T.Error("a pod with no sidecar is expected to renew")
		}
	}, withIdentities)
}
