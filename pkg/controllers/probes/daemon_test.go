package probes_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/memoryapi"
)

const (
	withProbes = "--controllers=*,probes,rollouts"
	delay      = 2 * time.Minute
)

type story struct{ *controllertest.Story }

// tell runs a daemon, with the Certificate web and a Service that leads to port 8443.
func tell(t *testing.T, tale func(story), flags ...string) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		s.Issue("web")
		story{s}.service("{port: 443, targetPort: https}")
		tale(story{s})
	}, append([]string{withProbes}, flags...)...)
}

func (s story) service(ports string) {
	s.Apply("{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [" + ports + "]}}")
}

// pod stores a ready pod of a Deployment that mounts the Secret web. Its address is 10.0.0.n.
func (s story) pod(deployment string, n int, edits ...func(*corev1.Pod)) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: controllertest.Namespace, Name: fmt.Sprintf("%s-%d", deployment, n),
			Labels:          map[string]string{"app": "web", appsv1.DefaultDeploymentUniqueLabelKey: "abc"},
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: deployment + "-abc", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "https", ContainerPort: 8443}}}},
			Volumes:    []corev1.Volume{{VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "web"}}}},
		},
		Status: corev1.PodStatus{
			PodIP: fmt.Sprint("10.0.0.", n), Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		},
	}
	for _, edit := range edits {
		edit(pod)
	}
	s.Put(pod)
}

// listen opens a port at 10.0.0.n, and counts its connections.
func (s story) listen(n, port int, serve func(net.Conn)) *atomic.Int32 {
	connections := new(atomic.Int32)
	listener := s.Network.Listen(fmt.Sprintf("10.0.0.%d:%d", n, port))
	s.T.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			connections.Add(1)
			serve(conn)
			_ = conn.Close()
		}
	}()
	return connections
}

func serving(load func() tls.Certificate) func(net.Conn) {
	return func(conn net.Conn) {
		_ = tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{load()}}).Handshake()
	}
}

// loadedOnce is a program that serves what a Secret holds now, and reloading one that follows the Secret web.
func (s story) loadedOnce(secret string) func(net.Conn) {
	loaded := s.KeyPair(secret).Certificate
	return serving(func() tls.Certificate { return loaded })
}

func (s story) reloading() func(net.Conn) {
	return serving(func() tls.Certificate { return s.KeyPair("web").Certificate })
}

func plainHTTP(conn net.Conn) { _, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n") }

func (s story) renew() {
	s.Succeeds("renew", "web")
	s.Pass(time.Second)
}

func (s story) expect(parts ...string) {
	s.T.Helper()
	s.ExpectCondition(objects.Certificate, "web", parts...)
}

func (s story) metrics() string {
	page, err := s.Network.Get(s.Context(), "http://team:8080/metrics")
	s.Must(err)
	return page
}

func TestServedNamesThePodThatMissedARenewal(t *testing.T) {
	tell(t, func(s story) {
		first := s.KeyPair("web").Leaf
		stale := s.listen(1, 8443, s.loadedOnce("web"))
		fresh := s.listen(2, 8443, s.reloading())
		s.pod("nginx", 1)
		s.pod("go", 2)
		s.Pass(time.Hour)
		s.expect("Served=True")

		s.renew()
		s.expect("Served=Unknown Waiting")
		s.Succeeds("status", "web")
		s.Pass(delay)
		s.expect("Served=False Stale", "port 8443 of pod nginx-1 serves an earlier certificate", first.NotAfter.UTC().Format(time.RFC3339))
		s.ExpectEvent("Warning Stale", "nginx-1")
		s.ExpectText(s.Exits(2, "status", "web"), "nginx-1")
		expiry := strconv.FormatFloat(float64(first.NotAfter.Unix()), 'g', -1, 64)
		s.ExpectText(s.metrics(), `certlet_served_expiry_timestamp_seconds{kind="Certificate",name="web"} `+expiry)

		stale.Store(0)
		fresh.Store(0)
		s.Quietly(func() { s.Pass(5*time.Hour + time.Minute) })
		if stale.Load() != 5 || fresh.Load() != 0 {
			t.Errorf("in five hours, the stale pod was probed %d times, and the other %d times", stale.Load(), fresh.Load())
		}

		// A new leader has not seen the earlier certificate in the Secret.
		s.Restart()
		s.Pass(time.Minute)
		s.expect("Served=False Stale", "nginx-1")

		s.Must(s.Client.CoreV1().Pods(controllertest.Namespace).Delete(s.Context(), "nginx-1", *metav1.NewDeleteOptions(0)))
		s.Pass(time.Second)
		s.expect("Served=True")
	}, "--http-address=:8080")
}

func TestWhatIsNoProofIsNeverFalse(t *testing.T) {
	const twoPorts = "{name: a, port: 443, targetPort: https}, {name: b, port: 80}"
	for name, c := range map[string]struct {
		arrange func(story)
		want    string
	}{
		"a closed port": {func(story) {}, "Served=Unknown Unreachable: port 8443 of pod web-1 cannot be reached"},
		"plain HTTP":    {func(s story) { s.listen(1, 8443, plainHTTP) }, "Served=Unknown NoTLS: port 8443 of pod web-1 does not speak TLS"},
		"a silent port": {func(s story) { s.listen(1, 8443, func(c net.Conn) { _, _ = io.Copy(io.Discard, c) }) }, "Served=Unknown NoTLS"},
		"another certificate": {func(s story) {
			s.Issue("other")
			s.listen(1, 8443, s.loadedOnce("other"))
		}, "Served=Unknown OtherCertificate"},
		"plain HTTP beside TLS": {func(s story) {
			s.service(twoPorts)
			s.listen(1, 80, plainHTTP)
			s.listen(1, 8443, s.reloading())
		}, "Served=True"},
		"a port that falls silent beside one that reloads": {func(s story) {
			s.service(twoPorts)
			s.listen(1, 8443, s.reloading())
			serve := s.loadedOnce("web")
			s.listen(1, 80, func(conn net.Conn) {
				serve(conn)
				serve = func(net.Conn) {}
			})
		}, "Served=Unknown Unreachable: port 80 of pod web-1 has stopped"},
		"a closed port beside TLS": {func(s story) {
			s.service(twoPorts)
			s.listen(1, 8443, s.reloading())
		}, "Served=Unknown Unreachable: port 80"},
	} {
		t.Run(name, func(t *testing.T) {
			tell(t, func(s story) {
				c.arrange(s)
				s.pod("web", 1)
				s.Pass(time.Minute)
				s.renew()
				s.Pass(2 * delay)
				s.expect(c.want)
				s.Succeeds("status", "web")
			})
		})
	}
}

func TestTheRenewalOfATwinDoesNotMakeACertificateStale(t *testing.T) {
	tell(t, func(s story) {
		s.PutObject(objects.Certificate, "twin", "{secretName: twin, dnsNames: ["+s.KeyPair("web").Leaf.DNSNames[0]+"]}")
		s.Pass(time.Second)
		s.listen(1, 8443, s.reloading())
		s.pod("web", 1, func(pod *corev1.Pod) {
			twin := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "twin"}}
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: twin})
		})
		s.Pass(2 * delay)
		s.renew()
		s.ExpectCondition(objects.Certificate, "twin", "Served=Unknown OtherCertificate")
	})
}

func TestOnlyAReadyPodsOwnAddressIsDialled(t *testing.T) {
	for name, edit := range map[string]func(*corev1.Pod){
		"on the host's network":  func(pod *corev1.Pod) { pod.Spec.HostNetwork = true },
		"not ready":              func(pod *corev1.Pod) { pod.Status.Conditions = nil },
		"finished":               func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded },
		"of another namespace":   func(pod *corev1.Pod) { pod.Namespace = "bank" },
		"selected by no Service": func(pod *corev1.Pod) { pod.Labels = nil },
		"with only the roots":    func(pod *corev1.Pod) { pod.Spec.Volumes[0].Secret.Items = []corev1.KeyToPath{{Key: "ca.crt"}} },
	} {
		t.Run(name, func(t *testing.T) {
			tell(t, func(s story) {
				connections := s.listen(1, 8443, s.reloading())
				s.Apply("{apiVersion: v1, kind: Service, metadata: {name: alias}, " +
					"spec: {type: ExternalName, externalName: 10.0.0.1, externalIPs: [10.0.0.1], selector: {app: web}, ports: [port: 8443]}}")
				s.pod("web", 1, edit)
				s.renew()
				s.Pass(2 * time.Hour)
				if connections.Load() > 0 {
					t.Error("it was dialled")
				}
			})
		})
	}
}

func TestMorePodsThanOneBatch(t *testing.T) {
	tell(t, func(s story) {
		for n := 1; n <= 40; n++ {
			s.listen(n, 8443, s.loadedOnce("web"))
			s.pod("web", n)
		}
		s.Pass(time.Second)
		s.renew()
		s.Pass(delay + time.Minute)
		s.expect("Served=False", "Other pods in the same state: 35")
	})
}

func (s story) deployment(name string) {
	s.Apply("{apiVersion: apps/v1, kind: Deployment, metadata: {name: " + name + ", " +
		"annotations: {certlet.io/restart-on-renewal: If-Stale}}, " +
		"spec: {template: {spec: {volumes: [{name: tls, secret: {secretName: web}}]}}}}")
}

func (s story) restartedAt(name string) string {
	return memoryapi.Get[*appsv1.Deployment](s.API, controllertest.Namespace, name).Spec.Template.Annotations[names.RestartedAtAnnotation]
}

func TestIfStaleRestartsOnlyOnProofAndOnlyOnce(t *testing.T) {
	tell(t, func(s story) {
		s.listen(1, 8443, s.loadedOnce("web"))
		s.listen(2, 8443, s.reloading())
		s.listen(4, 8443, s.loadedOnce("web"))
		for i, name := range []string{"nginx", "reloads", "blocked", "late"} {
			s.pod(name, i+1)
		}
		for _, name := range []string{"nginx", "reloads", "blocked"} {
			s.deployment(name)
		}
		s.Pass(time.Minute)
		s.ExpectEvent("Warning CannotProbe", "blocked", "cannot be reached")

		s.renew()
		s.Pass(delay / 2)
		if s.restartedAt("nginx") != "" {
			t.Error("it did not wait for the kubelet")
		}
		s.Pass(delay)
		s.ExpectEvent("Normal Restarted", "pod nginx-1 serves an earlier certificate")
		first := s.restartedAt("nginx")

		// The user follows the advice in the condition.
		s.deployment("late")
		s.Pass(time.Minute)
		s.Restart()
		// No controller replaces the pods here, so they stay stale.
		s.Pass(3 * time.Hour)
		if first == "" || s.restartedAt("nginx") != first || s.restartedAt("late") == "" {
			t.Errorf("nginx was restarted at %q and then %q, and late at %q", first, s.restartedAt("nginx"), s.restartedAt("late"))
		}
		if s.restartedAt("reloads") != "" || s.restartedAt("blocked") != "" {
			t.Error("it restarted a workload with no proof")
		}
	})
}

func TestIfStaleSaysThatItNeedsProbes(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		story{s}.deployment("web")
		s.Pass(time.Second)
		s.ExpectEvent("Warning NeedsProbes", "add it to --controllers")
	}, "--controllers=*,rollouts")
}
