package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/certlet/certlet/test/programs"
)

const (
	tenant = "shop"
	policy = `kubectl annotate secret certlet-ca certlet.io/policy='
- {dnsNames: ["**"], commonNames: ["*"], ipRanges: [0.0.0.0/0], uris: ["spiffe://**/**"]}
- {namespaces: [shop], dnsNames: ["**.{namespace}.svc"], maxDuration: 30d}'`
	remote = `kubectl apply -f - <<END
apiVersion: v1
kind: ConfigMap
metadata: {name: shared.issuer, labels: {certlet.io/kind: Issuer}}
data: {spec: "remote: {server: 'https://%s', issuer: certlet-ca, caBundle: $(base64 -w0 roots.pem)}"}
END`
	pod = `kubectl apply -f - <<END
apiVersion: v1
kind: Pod
metadata: {name: web-0, labels: {app: web}}
spec:
  serviceAccountName: web
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers: [{name: web, image: web, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]
END`
)

// identify runs the sidecar as a process, with what a kubelet would give it.
func identify(ctx context.Context, t *terminal) error {
	heading("An identity for a pod. With no kubelet, its sidecar runs as a process, and its address is made up")
	agent, err := programs.Build(ctx, "cmd/certlet-agent", "-ldflags=-s -w")
	if err != nil {
		return err
	}
	if err := t.enter(ctx, "kubectl create serviceaccount web", pod); err != nil {
		return err
	}
	if _, err := t.cluster.Client.CoreV1().Pods(namespace).Patch(ctx, "web-0", types.MergePatchType,
		[]byte(`{"status": {"podIP": "10.0.0.7"}}`), metav1.PatchOptions{}, "status"); err != nil {
		return err
	}
	if err := t.enter(ctx,
		"certlet status certlet-signer --wait --timeout=1m > /dev/null",
		`kubectl get configmap certlet-ca-bundle -o jsonpath='{.data.ca\.crt}' > roots.pem`,
		"kubectl create token web --bound-object-kind=Pod --bound-object-name=web-0 --audience=certlet://"+t.signer+" > token",
		"mkdir identity",
	); err != nil {
		return err
	}
	cmd := exec.Command(agent, "--server=https://"+t.signer, "--token-file=token", "--ca-file=roots.pem", "--dir=identity")
	cmd.Dir = t.cluster.Dir
	if err := t.start(cmd); err != nil {
		return err
	}
	return t.enter(ctx, "timeout 60 sh -c 'until [ -e identity/tls.crt ]; do sleep 0.1; done'",
		"openssl x509 -in identity/tls.crt -noout -subject -enddate -ext subjectAltName")
}

// share has a second team get a certificate from the first one's CA.
func share(ctx context.Context, t *terminal) error {
	heading("One Issuer for many namespaces: a policy lists namespace " + tenant)
	if err := t.enter(ctx, policy); err != nil {
		return err
	}
	heading("As a user who holds only admin in namespace " + tenant)
	other, err := t.forTeam(ctx, tenant)
	if err != nil {
		return err
	}
	t.atExit(other.stopAll)
	const flag = "--issuer-service-accounts=signer-client"
	if err := other.enter(ctx, "kubectl create serviceaccount signer-client", "certlet manifests "+flag+" | kubectl apply -f -"); err != nil {
		return err
	}
	daemon, err := other.daemon(ctx, flag, "--http01-address=127.0.0.1:0")
	if err != nil {
		return err
	}
	if err := other.start(daemon); err != nil {
		return err
	}
	if err := other.enter(ctx, fmt.Sprintf(remote, t.signer),
		"kubectl create service clusterip api --tcp=443",
		"kubectl annotate service api certlet.io/serving-cert-secret=api-tls certlet.io/issuer=shared",
		"certlet status api-tls --wait --timeout=1m",
	); err != nil {
		return err
	}
	roots, err := os.ReadFile(filepath.Join(t.cluster.Dir, "roots.pem"))
	if err != nil {
		return err
	}
	return other.handshake(ctx, "api-tls", roots, "api."+tenant+".svc")
}
