package integration

import (
	"fmt"
	"testing"

	"github.com/certlet/certlet/test/pebble"
	"github.com/certlet/certlet/test/rig"
)

// putSharedGateway applies a Gateway that leaves TLS to its ListenerSets.
func putSharedGateway(team *rig.Team, annotations string) {
	team.Apply(`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: edge, annotations: {`+annotations+`}},
  spec: {gatewayClassName: any, allowedListeners: {namespaces: {from: Same}}, listeners: [{name: http, port: 80, protocol: HTTP}]}}`,
		team.AsClusterAdmin())
}

func putListenerSet(team *rig.Team, annotations string) {
	team.Apply(`{apiVersion: gateway.networking.k8s.io/v1, kind: ListenerSet, metadata: {name: shop, annotations: {`+annotations+`}},
  spec: {parentRef: {name: edge}, listeners: [
    {name: https, port: 443, protocol: HTTPS, hostname: shop.example.test, tls: {certificateRefs: [name: shop]}}]}}`, team.AsClusterAdmin())
}

func useListenerSets(team *rig.Team) ([]string, func()) {
	rig.GatewayAPI.Install(team)
	return nil, func() {
		putListenerSet(team, "")
		putSharedGateway(team, "certlet.io/issuer: inherited")
		awaitSpec(team, "shop.certificate", "dnsNames:\n- shop.example.test\n", "name: inherited")
		putListenerSet(team, "certlet.io/issuer: own")
		awaitSpec(team, "shop.certificate", "name: own")

		putSharedGateway(team, "")
		team.Kubectl("annotate", "listenerset", "shop", "certlet.io/issuer-", team.AsClusterAdmin())
		team.NoConfigMap("shop.certificate")
	}
}

func TestAListenerSetsChallengeIsRoutedThroughIt(t *testing.T) {
	team := rig.Parallel(t)
	rig.GatewayAPI.Install(team)
	internet := team.Internet(pebble.Config{})
	team.InstallAsClusterAdmin(append(internet.Flags, "--controllers=*,gateways,listenersets", "--cert-manager-annotations")...).Start()
	awaitRoute := func(kind, name string) {
		team.Helper()
		team.Eventually(func() error {
			parents := team.Kubectl("get", "httproutes", "-o", "jsonpath={.items[*].spec.parentRefs}", team.AsClusterAdmin())
			if want := fmt.Sprintf(`[{"group":"gateway.networking.k8s.io","kind":%q,"name":%q}]`, kind, name); parents != want {
				return fmt.Errorf("the HTTPRoutes have the parents %s, want %s", parents, want)
			}
			return nil
		})
	}

	const solver = "{waitInsteadOfSelfCheck: %s, http01: {gatewayHTTPRoute: {}}}"
	internet.Issuer("public", fmt.Sprintf(solver, "1h"))
	putSharedGateway(team, "cert-manager.io/cluster-issuer: public")
	putListenerSet(team, "")
	awaitRoute("ListenerSet", "shop")
	putListenerSet(team, "acme.cert-manager.io/http01-parentreffallback: 'true'")
	awaitRoute("Gateway", "edge")

	internet.Issuer("public", fmt.Sprintf(solver, "0s"))
	team.Ready("shop.certificate")
	team.Check(team.Pair("shop").Leaf.VerifyHostname("shop.example.test"))
	team.Certlet("status", "listenerset/shop", team.AsClusterAdmin())
	team.Certlet("status", "--wait", team.AsClusterAdmin())
}
