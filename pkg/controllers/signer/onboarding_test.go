package signer_test

import (
	"slices"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/inprocess"
	"github.com/certlet/certlet/internal/testing/memoryapi"
)

func TestAddingATenantLiftsNoPolicyWhoseAnnotationIsGone(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		p := platform{s}
		p.Apply(rootIssuer("corp") + inprocess.Object(objects.Issuer, "twin", "ca: {secretName: corp}"))
		p.awaitPoll()
		p.AnnotateSecret("corp", names.PolicyAnnotation, "- dnsNames: [only.test] # ours")
		p.awaitPoll()
		p.ChangeSecret("corp", func(secret *corev1.Secret) { delete(secret.Annotations, names.PolicyAnnotation) })
		p.awaitPoll()

		p.Succeeds("tenant", "add", "shop", "--issuer=corp", "--also-issuers=twin", "--dns-names=*.shop.test")
		text := p.Secret("corp").Annotations[names.PolicyAnnotation]
		if !strings.HasPrefix(text, "- dnsNames: [only.test] # ours\n- namespaces: [") || strings.Contains(text, "unrestricted") {
			t.Errorf("the policy is now:\n%s", text)
		}
	}, withSigner)
}

func TestAServiceGetsItsNamesOnAnyClusterDomain(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		p := platform{s}
		p.Apply(rootIssuer("corp"))
		p.awaitPoll()
		p.AnnotateSecret("corp", names.PolicyAnnotation,
			`[{dnsNames: ["**.{namespace}.svc", "**.{namespace}.svc.{clusterDomain}"], serviceShortNames: true}]`)
		p.Apply(`{apiVersion: v1, kind: Service, spec: {ports: [{port: 443}]},
  metadata: {name: web, annotations: {certlet.io/serving-cert-secret: web, certlet.io/issuer: corp}}}`)
		p.awaitPoll()

		got := slices.Sorted(slices.Values(p.pair(controllertest.Namespace, "web").Cert.DNSNames))
		if !slices.Equal(got, []string{"web", "web.team", "web.team.svc", "web.team.svc.k8s.corp.test"}) {
			t.Errorf("the Service has the names %q", got)
		}
	}, "--cluster-domain=k8s.corp.test")
}

// addShop returns the arguments that make shop a tenant of an Issuer.
func addShop(issuer string, flags ...string) []string {
	return append([]string{"tenant", "add", "shop", "--issuer=" + issuer, "--dns-names=*.shop.test"}, flags...)
}

func (p platform) policyOn(secret string) string {
	return p.Secret(secret).Annotations[names.PolicyAnnotation]
}

func TestATenantsRuleReachesNoIssuerThatTheUserHasNotNamed(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		p := platform{s}
		p.Apply(rootIssuer("prod") + rootIssuer("dev"))
		p.awaitPoll()
		p.PutObject(objects.Issuer, "dev", "ca: {secretName: prod}")
		p.awaitPoll()

		p.ExpectText(p.Exits(1, addShop("dev")...), "Issuer/prod also uses Secret/prod", "--also-issuers=prod")
		p.Exits(1, addShop("dev", "--also-issuers=other")...)
		if text := p.policyOn("prod"); text != "" {
			t.Fatalf("the refused command has written the policy:\n%s", text)
		}
		p.Succeeds(addShop("dev", "--also-issuers=Issuer/prod")...)
		p.awaitPoll()

		p.ExpectText(p.Exits(1, "tenant", "remove", "shop", "--issuer=dev"), "Issuer/prod also uses Secret/prod")
		p.ExpectText(p.policyOn("prod"), "shop")
		p.Succeeds("tenant", "remove", "shop", "--issuer=dev", "--also-issuers=prod")

		// Deleting the other Issuer does not hide it.
		p.RemoveObject(objects.Issuer, "prod")
		p.awaitPoll()
		p.ExpectText(p.Exits(1, addShop("dev")...), "Issuer/prod also uses Secret/prod")
	}, withSigner)
}

func TestNoTenantIsAddedUnderAnEarlierRelease(t *testing.T) {
	for name, pretend := range map[string]func(platform){
		"it leads": func(p platform) {
			lease := memoryapi.Get[*coordinationv1.Lease](p.API, controllertest.Namespace, names.DefaultInstance).DeepCopy()
			lease.Spec.HolderIdentity = new("pod_1234 certificates,issuers,signer")
			lease.Spec.LeaseDurationSeconds = new(int32(3600))
			lease.Spec.RenewTime = new(metav1.NowMicro())
			_, err := p.Client.CoordinationV1().Leases(controllertest.Namespace).Update(p.Context(), lease, metav1.UpdateOptions{})
			p.Must(err)
		},
		"no one leads": func(p platform) {
			for _, secret := range memoryapi.List[*corev1.Secret](p.API, controllertest.Namespace) {
				if records.Binding.Matches(secret.Name) {
					p.RemoveSecret(secret.Name)
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			controllertest.RunStory(t, func(s *controllertest.Story) {
				p := platform{s}
				p.Apply(rootIssuer("corp"))
				p.awaitPoll()
				p.StopDaemon()
				pretend(p)
				p.ExpectText(p.Exits(1, addShop("corp")...), "an earlier release")
				if text := p.policyOn("corp"); text != "" {
					t.Errorf("the refused command has written the policy:\n%s", text)
				}
			}, withSigner)
		})
	}
}

func TestACertificateDoesNotChooseTheAddressInATenantsFile(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		p := platform{s}
		p.Apply(rootIssuer("corp") + inprocess.Object(objects.Certificate, "a-signer",
			"{secretName: a-signer-tls, dnsNames: [a-signer.team.svc], privateKey: {algorithm: ECDSA}}"))
		p.awaitPoll()
		p.StopDaemon()
		p.ExpectText(p.Succeeds(addShop("corp")...), "server: https://certlet-signer.team.svc")

		service := func(name string) string {
			return "{apiVersion: v1, kind: Service, metadata: {name: " + name + "}, spec: {ports: [{name: signer, port: 443}]}}"
		}
		p.Apply(service("a-signer"))
		p.ExpectText(p.Succeeds(addShop("corp")...), "server: https://a-signer.team.svc")
		p.Apply(service("certlet-signer"))
		p.ExpectText(p.Exits(1, addShop("corp")...), "which of the Services a-signer and certlet-signer")
	}, withSigner)
}

func TestCreatingAnIssuerAgainKeepsItsTenants(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		create := func(flags ...string) []string {
			return append([]string{"create", "issuer", "corp", "--root"}, flags...)
		}
		const shopsRule = `- {"namespaces":["shop"],"dnsNames":["*.shop.test"]}`
		s.Succeeds(create("--allow-dns-names=*.test")...)
		s.Succeeds(addShop("corp")...)

		s.ExpectText(s.Succeeds(create("--allow-dns-names=*.test")...), "also keeps", shopsRule)
		s.ExpectText(s.Exits(1, create("--allow-dns-names=*.example")...), "kubectl annotate", "would delete these rules", shopsRule)
		s.ExpectText(s.Exits(1, create("--allow-dns-names=*.test", "--common-name=other")...), "kubectl apply", "would delete", shopsRule)
		s.ExpectText(platform{s}.policyOn("corp-ca"), "shop")
	}, withSigner)
}

func TestARuleThatCanSignNoIntermediateIsRefused(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		s.Apply(rootIssuer("corp") + inprocess.Object(objects.Issuer, "vault",
			"vault: {server: 'https://vault.test', path: pki/sign/web, auth: {tokenSecretRef: {name: token, key: token}}}"))
		platform{s}.awaitPoll()
		s.ExpectText(s.Exits(1, addShop("corp", "--allow-ca")...), "--allow-ca", "no name constraint can mean *.shop.test; use **")
		s.ExpectText(s.Exits(1, "create", "issuer", "new", "--root", "--allow-ca", "--allow-dns-names=*.test"), "no name constraint")

		const allowed = "--dns-names=**.shop.test"
		s.ExpectText(s.Exits(1, "tenant", "add", "shop", "--issuer=vault", "--allow-ca", allowed), "only a ca Issuer")
		s.Succeeds("tenant", "add", "shop", "--issuer=corp", "--allow-ca", allowed)
	}, withSigner)
}
