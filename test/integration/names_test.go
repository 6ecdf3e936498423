package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/test/rig"
)

// tenObjects refer to each other by name. Each Certificate's Secret has the Certificate's name.
var tenObjects = map[string]string{
	"bootstrap.issuer":   "selfSigned: {}",
	"root.certificate":   "{secretName: root, isCA: true, commonName: root, privateKey: {algorithm: ECDSA}, issuerRef: {name: bootstrap}}",
	"root.issuer":        "ca: {secretName: root}",
	"corp.certificate":   "{secretName: corp, isCA: true, commonName: corp, privateKey: {algorithm: ECDSA}, issuerRef: {name: root}}",
	"corp.issuer":        "ca: {secretName: corp}",
	"web.certificate":    leaf("web", "issuerRef: {name: corp}"),
	"api.certificate":    leaf("api", "issuerRef: {name: corp}"),
	"direct.certificate": leaf("direct", "issuerRef: {name: root}"),
	"trust.bundle":       "{sources: [issuer: root], target: {configMap: {name: trust}}}",
	"ci.kubeconfig":      "{secretName: ci, roles: [view]}",
}

// generate has kustomize make the ten objects as the manual says, and returns their ConfigMaps. Each revision has other hashes.
func generate(team *rig.Team, revision int) map[string]*corev1.ConfigMap {
	kustomization, generator, _ := strings.Cut(section(team, "gitops.md", "Names under kustomize")[0], "configMapGenerator:\n")
	kustomization += "configMapGenerator:\n"
	for id, spec := range tenObjects {
		name, kind, _ := strings.Cut(id, ".")
		kustomization += strings.NewReplacer("corp.issuer", id, "corp.yaml", id, "Issuer", kind, "corp", name).Replace(generator)
		team.File("ten/"+id, fmt.Appendf(nil, "# Revision %d\n%s", revision, spec))
	}
	team.File("ten/kustomization.yaml", []byte(kustomization))
	all := map[string]*corev1.ConfigMap{}
	for _, obj := range decodeAll(team, team.Kubectl("kustomize", "ten")) {
		cm := obj.(*corev1.ConfigMap)
		all[cm.Annotations["certlet.io/name"]+"."+cm.Labels["certlet.io/kind"]] = cm
	}
	if len(all) != len(tenObjects) {
		team.Fatalf("kustomize made %d objects", len(all))
	}
	return all
}

func TestObjectsKeepTheirNamesUnderKustomize(t *testing.T) {
	team := rig.Parallel(t)
	team.Binary = rig.Testbed
	team.Run("--controllers=*,kubeconfigs", "--grantable-roles=view", "--enable-certificate-owner-ref")
	create := func(all map[string]*corev1.ConfigMap) {
		for _, cm := range all {
			rig.Must(team.Client.CoreV1().ConfigMaps(team.Namespace).Create(t.Context(), cm, metav1.CreateOptions{}))
		}
	}
	ready := func(all map[string]*corev1.ConfigMap) {
		for _, cm := range all {
			team.Ready(cm.Name)
		}
		team.Certlet("status", "--wait")
	}
	first, second, third := generate(team, 1), generate(team, 2), generate(team, 3)
	create(first)
	nextSecond := time.After(time.Second)
	ready(first)

	var pairs []*rig.Pair
	for _, name := range []string{"root", "corp", "web", "api", "direct"} {
		pairs = append(pairs, team.Pair(name))
	}
	token, roots := clientOf(team, "ci"), team.ConfigMap("trust").Data["ca.crt"]
	records := func() string {
		return team.Kubectl("get", "secret/certlet-issuer.root", "secret/ci", "serviceaccount/certlet-kubeconfig.ci",
			"-o", "jsonpath={..metadata.uid}")
	}
	before := records()
	nothingLost := func() {
		t.Helper()
		for _, pair := range pairs {
			team.Kept(pair)
		}
		if _, err := token.CoreV1().Pods(team.Namespace).List(t.Context(), metav1.ListOptions{}); err != nil {
			t.Errorf("the token no longer works: %v", err)
		}
		if team.ConfigMap("trust").Data["ca.crt"] != roots || records() != before {
			t.Error("the Bundle has changed, or a record was made anew")
		}
	}
	// The garbage collector would race certlet.
	if owners := team.Kubectl("get", "secrets,serviceaccounts,roles,rolebindings", "-o", "jsonpath={..ownerReferences}"); owners != "" {
		t.Errorf("these would go with a ConfigMap that is replaced: %s", owners)
	}

	// As Flux does: the new ones first.
	<-nextSecond
	create(second)
	ready(second)
	for id, cm := range first {
		team.NotReady(cm.Name, "DuplicateName", second[id].Name, "newer")
	}
	team.Certlet("status", "--wait")
	for _, cm := range first {
		team.Delete(cm.Name)
	}
	nothingLost()

	// As Argo CD does: the old ones first. The last to go shows that certlet has seen the gap.
	for id, cm := range second {
		if id != "web.certificate" && id != "corp.issuer" {
			team.Delete(cm.Name)
		}
	}
	team.Delete(second["corp.issuer"].Name)
	team.Await(second["web.certificate"].Name, "there is no Issuer corp")
	team.Delete(second["web.certificate"].Name)
	create(third)
	ready(third)
	nothingLost()

	team.Contains(team.Certlet("status", "web", "--wait"), "Certificate/web is ready", "Issuer/corp is ready")
	team.Contains(team.Certlet("status", "configmap/"+third["corp.issuer"].Name, "--wait"), "Issuer/corp is ready")
	team.Contains(team.Certlet("csr", "corp"), "CERTIFICATE REQUEST")
	team.Contains(team.Certlet("renew", "web"), "Certificate/web is renewed")
	team.Contains(team.Certlet("revoke", third["api.certificate"].Name, "--issuer="+third["corp.issuer"].Name),
		"Issuer corp has revoked", "Certificate/api has a new key")
	team.Contains(team.Certlet("rotate-ca", "root"), "Issuer/root has a new CA")

	// One that nothing replaces is deleted after all.
	team.Delete(third["ci.kubeconfig"].Name)
	team.Eventually(func() error {
		team.Advance(time.Second)
		_, err := team.Client.CoreV1().Secrets(team.Namespace).Get(t.Context(), "ci", metav1.GetOptions{})
		return rig.Holds(fmt.Sprint(err), "not found")
	})
	awaitRefusal(team, token, func(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) })
}
