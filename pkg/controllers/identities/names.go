package identities

import (
	"net"
	"net/url"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/pki"
)

// identityOf returns the names of a pod's X509-SVID.
func identityOf(pod *corev1.Pod, services []*corev1.Service, trustDomain, clusterDomain string) *pki.Request {
	account := pod.Spec.ServiceAccountName
	r := &pki.Request{URIs: []*url.URL{{Scheme: "spiffe", Host: trustDomain, Path: "/ns/" + pod.Namespace + "/sa/" + account}}}
	if len(account) <= pki.MaxCommonName {
		r.Subject = pki.SubjectOf(account)
	}

	// On the host's network, the addresses are the node's.
	if !pod.Spec.HostNetwork {
		for _, address := range pod.Status.PodIPs {
			r.IPAddresses = append(r.IPAddresses, net.ParseIP(address.IP))
		}
	}

	for _, service := range services {
		hosts := []string{service.Name}
		// This is the name by which the cluster's DNS knows each pod of a StatefulSet.
		if pod.Spec.Hostname != "" && pod.Spec.Subdomain == service.Name {
			hosts = append(hosts, pod.Spec.Hostname+"."+service.Name)
		}
		for _, host := range hosts {
			inNamespace := host + "." + pod.Namespace
			r.DNSNames = append(r.DNSNames, host, inNamespace, inNamespace+".svc", inNamespace+".svc."+clusterDomain)
		}
	}
	return r
}

// javaRefuses reports whether the common name would make Java refuse an identity. If a certificate has no DNS name,
// Java holds its common name to the CA's constraints on DNS names.
func javaRefuses(identity *pki.Request, signer issuer.Issuer) bool {
	ca, mayConstrain := signer.(issuer.Constrained)
	return mayConstrain && len(identity.DNSNames) == 0 && !ca.PermitsDNSName(identity.CommonName())
}
