package probes

import (
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/pods"
)

// pod is what certlet caches of a Pod.
type pod struct {
	metav1.ObjectMeta
	// secrets are those of which the pod reads more than the roots.
	secrets  []string
	workload pods.Workload
	ports    []corev1.ContainerPort
	ready    bool
	// address is the zero value unless the pod has an address of its own.
	address netip.Addr
	// restarts counts those of all its containers. Each may have loaded another certificate.
	restarts int32
}

func newPod(from *corev1.Pod) *pod {
	p := &pod{ObjectMeta: metav1.ObjectMeta{Namespace: from.Namespace, Name: from.Name, UID: from.UID, ResourceVersion: from.ResourceVersion}}
	for _, use := range pods.Uses(&from.Spec) {
		if use.Kind == pods.Secret && use.Key != names.CAKey && !slices.Contains(p.secrets, use.Name) {
			p.secrets = append(p.secrets, use.Name)
		}
	}
	if len(p.secrets) == 0 {
		return p
	}

	p.Labels = from.Labels
	p.workload = pods.WorkloadOf(from)
	p.ports = pods.DeclaredPorts(&from.Spec)
	p.ready = pods.Ready(from)
	p.address = ownAddress(from)
	for _, container := range slices.Concat(from.Status.InitContainerStatuses, from.Status.ContainerStatuses) {
		p.restarts += container.RestartCount
	}
	return p
}

// ownAddress is the only source of the addresses that certlet dials. No user of the namespace can write a Pod's status, whereas
// some can write a Service or its Endpoints. On the host's network the address is the node's, with all its other ports.
func ownAddress(p *corev1.Pod) netip.Addr {
	address, _ := netip.ParseAddr(p.Status.PodIP)
	if p.Spec.HostNetwork || !address.IsGlobalUnicast() {
		return netip.Addr{}
	}
	return address
}

// endpoint is a port of one run of a pod's containers.
type endpoint struct {
	pod      types.UID
	restarts int32
	address  netip.AddrPort
}

// endpointsOf returns the ports to which Services lead. Their addresses are not valid if the pod has none of its own.
func (c *controller) endpointsOf(ctx context.Context, p *pod) []endpoint {
	var endpoints []endpoint
	for _, port := range pods.TargetPorts(c.services.Selecting(ctx, p.Labels), p.ports) {
		endpoints = append(endpoints, endpoint{pod: p.UID, restarts: p.restarts, address: netip.AddrPortFrom(p.address, port)})
	}
	return endpoints
}
