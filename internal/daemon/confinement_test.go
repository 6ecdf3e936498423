package daemon

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"

	"github.com/certlet/certlet/pkg/rbac"
)

// counter stands in for the network.
type counter struct{ sent int }

func (c *counter) RoundTrip(*http.Request) (*http.Response, error) {
	c.sent++
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

// sends reports whether a request such as "GET /version" gets past the policy.
func sends(t *testing.T, p Confinement, server, request string) bool {
	t.Helper()
	config, err := p.Apply(&rest.Config{Host: server})
	if err != nil {
		t.Fatal(err)
	}
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, server+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	var network counter
	response, err := config.WrapTransport(&network).RoundTrip(req)
	if err == nil && response.Body != nil {
		_ = response.Body.Close()
	}
	if (err == nil) != (network.sent == 1) {
		t.Errorf("%s: sent %d times, with error %v", request, network.sent, err)
	}
	return network.sent > 0
}

func TestPaths(t *testing.T) {
	const csrs = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
	policy := Confinement{Namespace: "team", ClusterRules: []rbacv1.PolicyRule{
		rbac.Rule("nodes", "get"), rbac.Rule("certificatesigningrequests.certificates.k8s.io/approval", "update"),
		rbac.Rule("*.dns.example", "create"),
	}}
	for want, requests := range map[bool][]string{
		true: {
			"GET /version", "GET /api", "GET /api/v1", "GET /apis/apps/v1",
			"GET /api/v1/namespaces/team/secrets?watch=1", "PUT /api/v1/namespaces/team/secrets/status",
			"POST /api/v1/namespaces/team/serviceaccounts/a/token", "PATCH /apis/apps/v1/namespaces/team/deployments/a",
			"POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
			"GET /api/v1/nodes/a", "PUT " + csrs + "/a/approval", "POST /apis/dns.example/v1alpha1/solver",
		},
		false: {
			"GET /", "GET /metrics", "POST /api/v1", "GET /api/v1/secrets", "GET /apis/apps/v1/deployments",
			"GET /api/v1/namespaces", "GET /api/v1/namespaces/team", "GET /api/v1/namespaces/team/",
			"PUT /api/v1/namespaces/team/finalize", "PUT /api/v1/namespaces/team/status",
			"GET /api/v1/namespaces/team2/secrets", "GET /api/v1/namespaces//secrets", "GET /api/v1/watch/namespaces/other/secrets",
			"GET /api/v1/namespaces/team/../other/secrets", "GET /api/v1/namespaces/team/%2e%2e%2fother/secrets",
			"POST /apis/authorization.k8s.io/v1/subjectaccessreviews",
			"GET /api/v1/nodes/a/proxy", "GET /apis/metrics.k8s.io/v1/nodes/a", "PUT " + csrs + "/a",
			"POST /apis/dns.example/v1alpha1/namespaces/other/solver",
		},
	} {
		for _, request := range requests {
			for _, server := range []string{"https://api.test", "https://proxy.test/k8s/clusters/a"} {
				if got := sends(t, policy, server, request); got != want {
					t.Errorf("%s at %s: sent is %t", request, server, got)
				}
			}
		}
	}
}

func TestAFollowerOnlyReads(t *testing.T) {
	policy := Confinement{Namespace: "team", MayWrite: func() error { return errors.New("not the leader") }}
	const secret = " /api/v1/namespaces/team/secrets/a"
	for request, want := range map[string]bool{
		"GET" + secret: true, "POST" + secret: false, "PUT" + secret: false, "PATCH" + secret: false, "DELETE" + secret: false,
		"POST /apis/authorization.k8s.io/v1/selfsubjectrulesreviews": true,
	} {
		if got := sends(t, policy, "https://api.test", request); got != want {
			t.Errorf("%s: sent is %t", request, got)
		}
	}
}
