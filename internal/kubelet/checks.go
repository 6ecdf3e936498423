// Package kubelet checks a kubelet's request for a serving certificate. Each check returns why the request fails it, or
// an empty string, so a request cannot be refused without a reason.
package kubelet

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/pki"
)

const (
	nodePrefix = "system:node:"
	nodesGroup = "system:nodes"
)

// Result is the outcome of one check.
type Result struct {
	Check string
	// Failure names the value that fails the check. It is empty if the check passed.
	Failure string
}

// Results are in the order in which they were checked.
type Results []Result

// Failed returns the first check that failed, or nil.
func (all Results) Failed() *Result {
	if i := slices.IndexFunc(all, func(r Result) bool { return r.Failure != "" }); i >= 0 {
		return &all[i]
	}
	return nil
}

// Pending reports whether no one has decided on the request yet.
func Pending(csr *certificatesv1.CertificateSigningRequest) bool {
	return !slices.ContainsFunc(csr.Status.Conditions, func(c certificatesv1.CertificateSigningRequestCondition) bool {
		return c.Type == certificatesv1.CertificateApproved || c.Type == certificatesv1.CertificateDenied ||
			c.Type == certificatesv1.CertificateFailed
	})
}

// Check runs the checks in order. It goes on after a failure, unless the later checks depend on the one that failed.
// If the Node cannot be read, Check returns the error along with the results so far.
func (l *Limits) Check(ctx context.Context, csr *certificatesv1.CertificateSigningRequest, getNode GetNode) (Results, error) {
	request, malformed := parse(csr.Spec.Request)
	results := Results{
		{Check: "signer", Failure: signer(csr)},
		{Check: "requester", Failure: requester(csr)},
		{Check: "signature", Failure: malformed},
	}
	if results.Failed() != nil {
		return results, nil
	}

	results = append(results,
		Result{Check: "subject", Failure: subject(request, csr.Spec.Username)},
		Result{Check: "key", Failure: key(request)},
		Result{Check: "names", Failure: kindsOfName(request)},
		Result{Check: "usages", Failure: usages(csr)},
		Result{Check: "duration", Failure: l.duration(csr)},
	)

	name := strings.TrimPrefix(csr.Spec.Username, nodePrefix)
	node, err := getNode(ctx, name)
	if apierrors.IsNotFound(err) {
		failure := fmt.Sprintf("there is no Node %s yet; see that its kubelet registers", name)
		return append(results, Result{Check: "node", Failure: failure}), nil
	}
	if err != nil {
		return results, err
	}

	results = append(results,
		Result{Check: "node"},
		Result{Check: "dns", Failure: l.dnsNames(request, node)},
		Result{Check: "ip", Failure: l.addresses(request, node)},
	)
	return results, nil
}

func signer(csr *certificatesv1.CertificateSigningRequest) string {
	if csr.Spec.SignerName != certificatesv1.KubeletServingSignerName {
		return fmt.Sprintf("it is for the signer %s, which certlet leaves to others", csr.Spec.SignerName)
	}
	return ""
}

func requester(csr *certificatesv1.CertificateSigningRequest) string {
	name, hasPrefix := strings.CutPrefix(csr.Spec.Username, nodePrefix)
	isNode := hasPrefix && name != "" && slices.Contains(csr.Spec.Groups, nodesGroup)
	if !isNode {
		return fmt.Sprintf("it was made by %q, who is not a node in the group %s; the kubelet must ask itself", csr.Spec.Username, nodesGroup)
	}
	return ""
}

// parse decodes a request and checks its signature.
func parse(text []byte) (request *x509.CertificateRequest, failure string) {
	block, _ := pem.Decode(text)
	if block == nil || block.Type != "CERTIFICATE REQUEST" {
		return nil, "it holds no PEM certificate request"
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err == nil {
		err = pki.CheckCSRSignature(request)
	}
	if pki.IsFIPSError(err) {
		return nil, err.Error()
	}
	if err != nil {
		return nil, "it is not a request signed by its own key: " + err.Error()
	}
	return request, ""
}

func subject(request *x509.CertificateRequest, username string) string {
	s := request.Subject
	if s.CommonName != username || !slices.Equal(s.Organization, []string{nodesGroup}) {
		return fmt.Sprintf("the user %s asks for the subject %q, and may have only CN=%[1]s,O=%[3]s", username, s, nodesGroup)
	}
	return ""
}

func key(request *x509.CertificateRequest) string {
	t := pki.TypeOf(request.PublicKey)
	weakRSA := t.Algorithm == pki.RSA && t.Size < 2048
	weakECDSA := t.Algorithm == pki.ECDSA && t.Size < 256
	if weakRSA || weakECDSA {
		return fmt.Sprintf("the key, %s, is too weak; use RSA 2048, ECDSA 256 or more", t)
	}
	return ""
}

func kindsOfName(request *x509.CertificateRequest) string {
	others := pki.OtherNames(&x509.Certificate{Extensions: request.Extensions})
	switch {
	case len(request.EmailAddresses)+len(request.URIs)+len(others) > 0:
		return fmt.Sprintf("it asks for %v %v %v, and a kubelet has only DNS names and IP addresses",
			request.EmailAddresses, request.URIs, others)
	case len(request.DNSNames)+len(request.IPAddresses) == 0:
		return "it asks for no DNS name and no IP address"
	}
	return ""
}

func usages(csr *certificatesv1.CertificateSigningRequest) string {
	asked := sets.New(csr.Spec.Usages...).Delete(certificatesv1.UsageKeyEncipherment)
	if !asked.Equal(sets.New(certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth)) {
		return fmt.Sprintf("it asks for the usages %q, and must ask for digital signature, server auth and, if it likes, key encipherment",
			csr.Spec.Usages)
	}
	return ""
}

func (l *Limits) duration(csr *certificatesv1.CertificateSigningRequest) string {
	if csr.Spec.ExpirationSeconds == nil {
		return ""
	}
	asked := time.Duration(*csr.Spec.ExpirationSeconds) * time.Second
	if asked > l.maxDuration {
		return fmt.Sprintf("it asks for %s, which is more than --csr-max-duration=%s", asked, l.maxDuration)
	}
	return ""
}

func (l *Limits) dnsNames(request *x509.CertificateRequest, node *corev1.Node) string {
	pattern, err := l.pattern(node.Name)
	if err != nil {
		return "--csr-dns-pattern cannot be used for this Node: " + err.Error()
	}
	for _, asked := range request.DNSNames {
		name, err := spec.DNSName(asked)
		switch {
		case err != nil || strings.HasPrefix(name, "*"):
			return fmt.Sprintf("%q is not the name of one host", asked)
		case isServiceName(name, node.Name):
			return fmt.Sprintf("%s is the name of a Service, which no node may claim", name)
		case !hasName(node, name):
			return fmt.Sprintf("%s is not among the addresses of Node %s; certlet will look again", name, node.Name)
		case !pattern.MatchString(name):
			return fmt.Sprintf("%s does not match %s; if Node %s should have it, set --csr-dns-pattern", name, pattern, node.Name)
		}
	}
	return ""
}

func hasName(node *corev1.Node, name string) bool {
	return slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool {
		own, _ := spec.DNSName(a.Address)
		return own == name
	})
}

func hasAddress(node *corev1.Node, ip netip.Addr) bool {
	return slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool {
		own, _ := netip.ParseAddr(a.Address)
		return own.Unmap() == ip
	})
}

// isServiceName reports whether a DNS name could be that of a Service, as in <service>.<namespace>.svc.<domain>.
func isServiceName(name, node string) bool {
	if name == "kubernetes" || name == "kubernetes.default" {
		return true
	}
	labels := strings.Split(name, ".")
	if len(labels) < 3 || labels[2] != "svc" {
		return false
	}

	// The Node's own name may have svc as its third label by chance, as n1.eu.svc.example.com does.
	isNodeInOtherDomain := name == node && len(labels) > 3 && labels[0] != "kubernetes"
	return !isNodeInOtherDomain
}

func (l *Limits) addresses(request *x509.CertificateRequest, node *corev1.Node) string {
	for _, asked := range request.IPAddresses {
		ip, _ := netip.AddrFromSlice(asked)
		ip = ip.Unmap()
		switch {
		case ip == l.apiServer:
			return fmt.Sprintf("%s is the API server's Service, which no node may claim", ip)
		case !hasAddress(node, ip):
			return fmt.Sprintf("%s is not among the addresses of Node %s; certlet will look again", ip, node.Name)
		case !slices.ContainsFunc(l.ranges, func(r netip.Prefix) bool { return r.Contains(ip) }):
			return fmt.Sprintf("%s is outside %v; if Node %s should have it, add to --csr-ip-ranges", ip, l.ranges, node.Name)
		}
	}
	return ""
}

// GetNode looks up a Node by its name.
type GetNode func(ctx context.Context, name string) (*corev1.Node, error)

// Nodes returns a GetNode that asks the API server.
func Nodes(client kubernetes.Interface) GetNode {
	return func(ctx context.Context, name string) (*corev1.Node, error) {
		return client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	}
}
