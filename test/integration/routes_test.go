package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/certlet/certlet/test/pebble"
	"github.com/certlet/certlet/test/rig"
)

func putRoute(team *rig.Team, name, metadata, tls string) {
	team.Helper()
	team.Apply(fmt.Sprintf(`{apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: %s, %s},
  spec: {host: %[1]s.example.test, to: {name: web}, tls: {%[3]s}}}`, name, metadata, tls))
}

const fromBuiltinCA = "annotations: {certlet.io/issuer: certlet-ca}"

type routeTLS struct{ Certificate, Key, CACertificate, DestinationCACertificate, InsecureEdgeTerminationPolicy string }

func tlsOfRoute(team *rig.Team, name string) (tls routeTLS) {
	team.Helper()
	team.Check(json.Unmarshal([]byte(team.Kubectl("get", "routes.route.openshift.io", name, "-o", "jsonpath={.spec.tls}")), &tls))
	return tls
}

// awaitInline waits until a Route holds what its Secret does, and returns its spec.tls.
func awaitInline(team *rig.Team, name string) (tls routeTLS) {
	team.Helper()
	team.Eventually(func() error {
		data := team.Secret(name + "-route-tls").Data
		if tls = tlsOfRoute(team, name); tls.Certificate != string(data["tls.crt"]) || tls.Key != string(data["tls.key"]) {
			return errors.New("the Route does not hold its Secret's certificate and key")
		}
		return nil
	})
	return tls
}

func useRoutes(team *rig.Team) ([]string, func()) {
	team.InstallRoutes()
	return nil, func() {
		putRoute(team, "shop", fromBuiltinCA, "termination: reencrypt, destinationCACertificate: pods, caCertificate: earlier")
		if tls := awaitInline(team, "shop"); tls.DestinationCACertificate != "pods" || tls.CACertificate != "" {
			team.Errorf("destinationCACertificate is %q, and caCertificate %q", tls.DestinationCACertificate, tls.CACertificate)
		}
		first := team.Pair("shop-route-tls")
		team.Check(first.Leaf.VerifyHostname("shop.example.test"))
		team.Kubectl("annotate", "route/shop", "certlet.io/certificate-spec={dnsNames: [shop.example.test, more.example.test]}")
		team.Reissued(first)
		awaitInline(team, "shop")
		team.Contains(team.Certlet("status", "route/shop", "--wait"), "shop-route-tls")

		putRoute(team, "external", fromBuiltinCA, "termination: edge, externalCertificate: {name: mine}")
		team.Check(team.Pair("mine").Leaf.VerifyHostname("external.example.test"))
		team.Kubectl("annotate", "route/external", "certlet.io/issuer-")
		team.NoConfigMap("mine.certificate")
	}
}

func TestRoutes(t *testing.T) {
	team := rig.Parallel(t)
	team.InstallRoutes()
	internet := team.Internet(pebble.Config{})
	team.Run(append(internet.Flags, "--controllers=*,routes")...)

	const solver = "{waitInsteadOfSelfCheck: %s, http01: {ingress: {ingressClassName: openshift-default}}}"
	internet.Issuer("public", fmt.Sprintf(solver, "1h"))
	putRoute(team, "site", "annotations: {certlet.io/issuer: public}", "termination: edge, insecureEdgeTerminationPolicy: Redirect")
	putRoute(team, "through", fromBuiltinCA, "termination: passthrough")
	putRoute(team, "generated", fromBuiltinCA+", ownerReferences: [{apiVersion: networking.k8s.io/v1, kind: Ingress, name: generated, "+
		"controller: true, uid: "+team.Kubectl("create", "ingress", "generated", "--rule=/=web:80", "-o", "jsonpath={.metadata.uid}")+"}]",
		"termination: edge")
	bought := team.CA("bought")
	putRoute(team, "bought", fromBuiltinCA, fmt.Sprintf("termination: edge, certificate: %q, key: %q", bought["tls.crt"], bought["tls.key"]))

	// OpenShift makes a Route of an Ingress's path only if that has a host, and is not of the type Exact.
	team.Eventually(func() error {
		list := rig.Must(team.Client.NetworkingV1().Ingresses(team.Namespace).List(t.Context(), metav1.ListOptions{}))
		for _, ingress := range list.Items {
			if rule := ingress.Spec.Rules[0]; rule.Host == "site.example.test" && *rule.HTTP.Paths[0].PathType != networkingv1.PathTypeExact {
				return nil
			}
		}
		return errors.New("there is no solver's Ingress that OpenShift would serve")
	})
	internet.Issuer("public", fmt.Sprintf(solver, "0s"))
	site := awaitInline(team, "site")
	team.Check(team.Verify(team.Pair("site-route-tls"), internet.Root()))
	if site.InsecureEdgeTerminationPolicy != "Redirect" || len(rig.Certificates([]byte(site.Certificate))) < 2 {
		t.Error("the Route has lost its redirect, or lacks the chain")
	}

	team.AwaitEvent("Warning NoCertificate Route/through", "a passthrough Route holds no certificate", "mount its Secret")
	team.AwaitEvent("Warning RouteNotWritten Route/bought", "route bought certlet.io/adopt=true")
	if tlsOfRoute(team, "bought").Key != string(bought["tls.key"]) {
		t.Error("a key that certlet did not make was replaced")
	}
	team.Contains(team.Fails("status", "route/bought"), "RouteNotWritten")
	team.Kubectl("annotate", "route/bought", "certlet.io/adopt=true")
	awaitInline(team, "bought")
	if all := team.Fails("status"); strings.Contains(all, "generated") {
		t.Errorf("the Route that stands for an Ingress counts:\n%s", all)
	}

	// A renewal gets past a mistake in an annotation.
	team.Kubectl("annotate", "route/bought", "certlet.io/certificate-spec={duration: soon}")
	team.AwaitEvent("Warning InvalidAnnotation Route/bought")
	before := team.Pair("bought-route-tls")
	team.Annotate("bought-route-tls", "certlet.io/request", "renew")
	team.Reissued(before)
	awaitInline(team, "bought")

	refuseWithoutCustomHost(team)
}

// refuseWithoutCustomHost has the key refused, and quoted. The rig fails the test if that shows.
func refuseWithoutCustomHost(team *rig.Team) {
	var role struct {
		Rules []struct{ Resources []string }
	}
	team.Check(json.Unmarshal([]byte(team.Kubectl("get", "role/certlet", "-o", "json")), &role))
	for i, rule := range role.Rules {
		if rule.Resources[0] == "routes/custom-host" {
			team.Kubectl("patch", "role/certlet", "--type=json", fmt.Sprintf(`--patch=[{"op": "remove", "path": "/rules/%d"}]`, i))
		}
	}
	asCertlet := rest.CopyConfig(team.Config)
	asCertlet.Impersonate.UserName = "system:serviceaccount:" + team.Namespace + ":certlet"
	api := kubernetes.NewForConfigOrDie(asCertlet).Discovery().RESTClient()
	team.Eventually(func() error {
		err := api.Patch(types.MergePatchType).AbsPath("/apis/route.openshift.io/v1/namespaces", team.Namespace, "routes/generated").
			Param("dryRun", metav1.DryRunAll).Body([]byte(`{"spec": {"tls": {"key": "any"}}}`)).Do(team.Context()).Error()
		return rig.Holds(fmt.Sprint(err), "no permission to set certificate fields")
	})
	putRoute(team, "refused", fromBuiltinCA, "termination: edge")
	team.AwaitEvent("Warning RequestFailed Route/refused", "routes/custom-host", "Invalid value: [hidden]")
}
