package pods

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
)

// Services finds the Services that select a pod. It needs list and watch on services.
type Services struct {
	byLabel func(ctx context.Context, label string) []*corev1.Service
}

// NewServices must be called before the factory runs.
func NewServices(env controllers.Env) Services {
	cache := informers.For[*corev1.Service](env.Informers, informers.Resource{Group: env.Client.CoreV1().RESTClient(), Name: "services"})
	return Services{byLabel: cache.Index("certlet.io/selects", firstSelectorLabel)}
}

// firstSelectorLabel indexes a Service by one label that all its pods have. Kubernetes ignores an ExternalName's selector.
func firstSelectorLabel(service *corev1.Service) []string {
	if len(service.Spec.Selector) == 0 || service.Spec.Type == corev1.ServiceTypeExternalName {
		return nil
	}
	key := slices.Min(slices.Collect(maps.Keys(service.Spec.Selector)))
	return []string{key + "=" + service.Spec.Selector[key]}
}

// Selecting returns the Services that select a pod with these labels, ordered by name.
func (s Services) Selecting(ctx context.Context, podLabels labels.Set) []*corev1.Service {
	var selecting []*corev1.Service
	for key, value := range podLabels {
		for _, service := range s.byLabel(ctx, key+"="+value) {
			if labels.SelectorFromValidatedSet(service.Spec.Selector).Matches(podLabels) {
				selecting = append(selecting, service)
			}
		}
	}
	slices.SortFunc(selecting, func(a, b *corev1.Service) int { return cmp.Compare(a.Name, b.Name) })
	return selecting
}

// DeclaredPorts returns the TCP ports that a pod's containers declare.
func DeclaredPorts(spec *corev1.PodSpec) []corev1.ContainerPort {
	var declared []corev1.ContainerPort
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, port := range container.Ports {
			if isTCP(port.Protocol) {
				declared = append(declared, port)
			}
		}
	}
	return declared
}

// TargetPorts returns the TCP ports of a pod to which these Services lead, in order and each once.
func TargetPorts(services []*corev1.Service, declared []corev1.ContainerPort) []uint16 {
	var ports []uint16
	for _, service := range services {
		for _, port := range service.Spec.Ports {
			if target := targetOf(port, declared); target != 0 && isTCP(port.Protocol) {
				ports = append(ports, uint16(target))
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// targetOf returns zero if the Service names a port that the pod does not declare.
func targetOf(port corev1.ServicePort, declared []corev1.ContainerPort) int32 {
	if port.TargetPort.Type == intstr.Int {
		return cmp.Or(port.TargetPort.IntVal, port.Port)
	}
	for _, candidate := range declared {
		if candidate.Name == port.TargetPort.StrVal {
			return candidate.ContainerPort
		}
	}
	return 0
}

func isTCP(protocol corev1.Protocol) bool { return protocol == "" || protocol == corev1.ProtocolTCP }
