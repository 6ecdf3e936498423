package soak

import (
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/test/rig"
)

// workloads are two pods that no node runs, and their Service.
const workloads = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: shop}}
---
apiVersion: v1
kind: Service
metadata: {name: web, annotations: {certlet.io/serving-cert-secret: web}}
spec: {selector: {app: shop}, ports: [{port: 443}]}
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata: {name: inside, labels: {app: shop}}
  spec: &spec
    serviceAccountName: shop
    securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
    containers: [{name: main, image: none, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]
- {apiVersion: v1, kind: Pod, metadata: {name: outside, labels: {app: shop}}, spec: *spec}`

// relay is the network before the signer's Service.
type relay struct {
	*rig.SignerService
	// losing lets requests through, but not their replies.
	losing atomic.Bool
	lost   atomic.Int64
}

func newRelay(team *rig.Team) *relay {
	listener := rig.Must(net.Listen("tcp", "127.0.0.1:0"))
	team.Cleanup(func() { _ = listener.Close() })
	r := &relay{SignerService: team.SignerService()}
	service, address := r.URL.Host, listener.Addr().String()
	r.URL, r.Flag = &url.URL{Scheme: "https", Host: address}, "--signer-hosts="+address
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go r.forward(caller, service)
		}
	}()
	return r
}

func (r *relay) forward(caller net.Conn, service string) {
	defer func() { _ = caller.Close() }()
	signer, err := net.Dial("tcp", service)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(signer, caller)
		_ = signer.Close()
	}()
	if !r.losing.Load() {
		_, _ = io.Copy(caller, signer)
		return
	}
	// The server's part of the handshake is one write.
	handshake := make([]byte, 32<<10)
	n, _ := signer.Read(handshake)
	_, _ = caller.Write(handshake[:n])
	_ = signer.SetReadDeadline(time.Now().Add(spell))
	_, _ = io.Copy(io.Discard, signer)
	r.lost.Add(1)
}

func (c *campaign) signerFaults() []fault {
	return []fault{
		{"signer's replies lost", 2, false, func(*rand.Rand) {
			before := c.signer.lost.Load()
			c.signer.losing.Store(true)
			defer c.signer.losing.Store(false)
			c.team.Eventually(func() error {
				if c.signer.lost.Load() == before {
					return fmt.Errorf("no one calls %s", c.signer.URL)
				}
				return nil
			})
		}},
		{"tenant killed", 1, true, func(*rand.Rand) {
			_, tenant := c.running()
			tenant.Kill()
			c.team.Eventually(func() error {
				_, tenant := c.running()
				_, err := tenant.Get("/readyz")
				return err
			})
		}},
	}
}

// pasteRoots does what a tenant must once the signer has dropped all the roots that it knew.
func (c *campaign) pasteRoots(ctx context.Context) {
	issuer := c.watcher.configMap(c.tenant, "shared.issuer")
	if issuer != nil && strings.Contains(issuer.Annotations["certlet.io/status"], "SignerNotTrusted") {
		put(ctx, c.tenant, "shared.issuer", c.signer.Remote("corp"))
	}
}

// callingPod is a pod that asks for identities.
type callingPod struct {
	name, address string
	// certified is its address, or "" if the policy forbids that.
	certified string
	// token is what a kubelet would project.
	token string
}

func (c *campaign) callingPods() []callingPod {
	pods := []callingPod{{name: "inside", address: podAddress, certified: podAddress}, {name: "outside", address: "192.0.2.7"}}
	for i, pod := range pods {
		stored := rig.Must(rig.Cluster.Client.CoreV1().Pods(c.team.Namespace).Patch(c.team.Context(), pod.name, types.MergePatchType,
			fmt.Appendf(nil, `{"status": {"podIP": %q, "podIPs": [{"ip": %[1]q}]}}`, pod.address), metav1.PatchOptions{}, "status"))
		pods[i].token = c.team.Token("shop", signing.Audience(c.signer.URL),
			&authenticationv1.BoundObjectReference{Kind: "Pod", Name: pod.name, UID: stored.UID})
	}
	return pods
}

// loadIdentities has the pods ask in turn. Their calls may fail, since the replicas do.
func (c *campaign) loadIdentities(ctx context.Context, pods []callingPod) {
	turn := 0
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		_ = c.askIdentity(ctx, pods[turn%len(pods)])
		turn++
	}, spell/2)
}

func (c *campaign) askIdentity(ctx context.Context, pod callingPod) error {
	bundle := c.watcher.configMap(c.team, "certlet-ca-bundle")
	if bundle == nil {
		return fmt.Errorf("no roots verify %s yet", c.signer.URL)
	}
	caller := signing.Caller{Server: c.signer.URL, Roots: rig.Pool([]byte(bundle.Data["ca.crt"])), Token: pod.token}
	answer, err := signing.Call[signing.Certificate](ctx, caller, signing.IdentityPath,
		signing.IdentityRequest{CSR: rig.CSR(x509.CertificateRequest{})})
	if err == nil {
		c.watcher.sawIdentity(pod, rig.Certificates([]byte(answer.Chain))[0])
	}
	return err
}
