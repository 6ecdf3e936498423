package services

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
)

func TestTheNamesOfAService(t *testing.T) {
	const own = "web web.team web.team.svc web.team.svc.cozy.local"
	for clusterIP, want := range map[string]string{
		"10.96.0.5":          own,
		"":                   own,
		corev1.ClusterIPNone: own + " *.web *.web.team *.web.team.svc *.web.team.svc.cozy.local",
	} {
		service := &corev1.Service{Spec: corev1.ServiceSpec{ClusterIP: clusterIP}}
		service.Name, service.Namespace, service.Annotations = "web", "team", map[string]string{names.ServingCertAnnotation: " web-tls "}
		if got := wanted(service, "cozy.local"); len(got) != 1 || got[0].SecretName != "web-tls" || strings.Join(got[0].DNSNames, " ") != want {
			t.Errorf("clusterIP %q: got %+v, want %s", clusterIP, got, want)
		}
	}
}
