package signer_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/inprocess"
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

		printed := p.Succeeds("tenant", "add", "shop", "--issuer=corp", "--dns-names=*.shop.test")
		p.ExpectText(printed, "warning: Issuer/twin also uses Secret/corp")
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
