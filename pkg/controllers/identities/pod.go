package identities

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/sidecar"
	"github.com/certlet/certlet/internal/pods"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
)

// maxEndpoints bounds the handshakes that a sidecar makes at once.
const maxEndpoints = 32

// endpointsOf returns the ports that a pod declares, and those that its Services lead to, since declaring a port is optional.
func endpointsOf(pod *corev1.Pod, services []*corev1.Service) []netip.AddrPort {
	address, err := netip.ParseAddr(pod.Status.PodIP)
	if err != nil {
		return nil
	}

	if pod.Spec.HostNetwork {
		// A Service could name any port of the node.
		services = nil
	}
	declared := pods.DeclaredPorts(&pod.Spec)
	ports := pods.TargetPorts(services, declared)
	for _, port := range declared {
		if number := uint16(port.ContainerPort); !slices.Contains(ports, number) {
			ports = append(ports, number)
		}
	}

	var endpoints []netip.AddrPort
	for _, port := range ports[:min(len(ports), maxEndpoints)] {
		endpoints = append(endpoints, netip.AddrPortFrom(address, port))
	}
	return endpoints
}

// hasOneUser reports whether all containers that mount the identity, the sidecar among them, are known to run as one user.
// Root does not count: many images start as root and then change to a user of their own, who could not read root's key.
func hasOneUser(pod *corev1.Pod) bool {
	var ofPod *int64
	if pod.Spec.SecurityContext != nil {
		ofPod = pod.Spec.SecurityContext.RunAsUser
	}

	users := sets.New[int64]()
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if !slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == sidecar.IdentityVolume }) {
			continue
		}
		user := ofPod
		if container.SecurityContext != nil {
			user = cmp.Or(container.SecurityContext.RunAsUser, ofPod)
		}
		if user == nil || *user == 0 {
			return false
		}
		users.Insert(*user)
	}
	return users.Len() == 1
}

// eachPod visits the namespace's pods that have not finished, as the API server has them now. There is no cache of them,
// because the Role of an earlier release allows no watch.
func eachPod(ctx context.Context, env controllers.Env, visit func(*corev1.Pod)) error {
	return informers.Each(ctx, env.Client.CoreV1().Pods(env.Namespace).List, metav1.ListOptions{Limit: 100}, func(pod *corev1.Pod) {
		if !pods.Finished(pod) {
			visit(pod)
		}
	})
}
