package manifests

import (
	"fmt"
	"maps"
	"net"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/certlet/certlet/internal/api/names"
)

const (
	containerName = "certlet"
	httpPort      = "http"
	signerPort    = "signer"
)

// Workload describes the pods that run certlet. Their ServiceAccount and Role come from package permissions.
type Workload struct {
	Namespace, Name string
	Image           string
	Args            []string
	HTTPAddress     string
	// HTTP01Address is empty unless certlet answers HTTP-01 challenges.
	HTTP01Address string
	// HTTP01ServiceType is ClusterIP or NodePort.
	HTTP01ServiceType string
	// SignerAddress is empty unless certlet signs for pods or for other namespaces.
	SignerAddress string
	NetworkPolicy bool
	Sidecar       Sidecar
	// Alone means that there is no leader election, so two pods must never run at once.
	Alone bool
}

// Objects returns the Deployment, with its PodDisruptionBudget, NetworkPolicy and Services.
func (w Workload) Objects() ([]runtime.Object, error) {
	if err := w.Sidecar.check(); err != nil {
		return nil, err
	}
	container, err := w.container()
	if err != nil {
		return nil, err
	}

	labels := map[string]string{"app.kubernetes.io/name": "certlet", "app.kubernetes.io/instance": w.Name}
	meta := metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name, Labels: labels}

	objects := []runtime.Object{w.deployment(meta, container), disruptionBudget(meta)}
	if w.NetworkPolicy {
		objects = append(objects, networkPolicy(meta, container.Ports))
	}
	if w.SignerAddress != "" {
		objects = append(objects, signerService(meta))
	}
	if w.HTTP01Address != "" {
		service, err := w.http01Service(meta)
		if err != nil {
			return nil, err
		}
		objects = append(objects, service)
	}
	return objects, nil
}

func (w Workload) deployment(meta metav1.ObjectMeta, container corev1.Container) *appsv1.Deployment {
	if w.SignerAddress != "" {
		// Callers keep reaching a pod until kube-proxy has learnt that it is stopping, so it must serve a little longer.
		container.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 5}}}
	}

	podLabels := maps.Clone(meta.Labels)
	if w.HTTP01Address != "" {
		// A sidecar that requires mutual TLS would turn away the CA's requests.
		podLabels["sidecar.istio.io/inject"] = "false"
	}

	pods := &metav1.LabelSelector{MatchLabels: meta.Labels}
	deployment := &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(2)),
		Selector: pods,
		Strategy: appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: podLabels}, Spec: corev1.PodSpec{
			ServiceAccountName: w.Name,
			Containers:         []corev1.Container{container},
			// runAsUser is not set, because the image names a user, and OpenShift assigns a different one.
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot:   new(true),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{
				MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: pods,
			}},
		}},
	}}
	w.Sidecar.addTo(&deployment.Spec.Template.Spec)
	if w.Alone {
		deployment.Spec.Replicas = new(int32(1))
		deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	}
	return deployment
}

func disruptionBudget(meta metav1.ObjectMeta) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{
		Selector:                   &metav1.LabelSelector{MatchLabels: meta.Labels},
		MaxUnavailable:             new(intstr.FromInt32(1)),
		UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
	}}
}

func (w Workload) http01Service(meta metav1.ObjectMeta) (*corev1.Service, error) {
	meta.Name += names.HTTP01Suffix
	service := &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{Selector: meta.Labels, Ports: []corev1.ServicePort{{
		Name: names.HTTP01Port, Port: names.HTTP01ServicePort, TargetPort: intstr.FromString(names.HTTP01Port), AppProtocol: new("http"),
	}}}}
	switch kind := corev1.ServiceType(w.HTTP01ServiceType); kind {
	case corev1.ServiceTypeClusterIP:
	case corev1.ServiceTypeNodePort:
		service.Spec.Type = kind
	default:
		return nil, fmt.Errorf("--http01-service-type=%s: choose ClusterIP or NodePort", kind)
	}
	return service, nil
}

func signerService(meta metav1.ObjectMeta) *corev1.Service {
	meta.Name += names.SignerSuffix
	return &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{Selector: meta.Labels, Ports: []corev1.ServicePort{{
		Name: signerPort, Port: 443, TargetPort: intstr.FromString(signerPort), AppProtocol: new("https"),
	}}}}
}

func (w Workload) ports() ([]corev1.ContainerPort, error) {
	listeners := []struct {
		name, flag, address string
		optional            bool
	}{
		{httpPort, "--http-address", w.HTTPAddress, false},
		{names.HTTP01Port, "--http01-address", w.HTTP01Address, true},
		{signerPort, "--signer-address", w.SignerAddress, true},
	}

	var ports []corev1.ContainerPort
	for _, listener := range listeners {
		if listener.optional && listener.address == "" {
			continue
		}
		port, err := containerPort(listener.name, listener.flag, listener.address)
		if err != nil {
			return nil, err
		}
		ports = append(ports, port)
	}
	return ports, nil
}

func (w Workload) container() (corev1.Container, error) {
	ports, err := w.ports()
	if err != nil {
		return corev1.Container{}, err
	}

	probe := func(path string) *corev1.Probe {
		get := &corev1.HTTPGetAction{Path: path, Port: intstr.FromString(httpPort)}
		return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: get}}
	}

	return corev1.Container{
		Name:           containerName,
		Image:          w.Image,
		Args:           literally(w.Args),
		Ports:          ports,
		LivenessProbe:  probe("/healthz"),
		ReadinessProbe: probe("/readyz"),
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("64Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("512Mi")},
		},
		SecurityContext: restricted(),
		// If the start-up check fails, this makes its message show in kubectl describe.
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}, nil
}

// literally escapes a container's arguments, since the kubelet would take $(NAME) for a variable, and $$ for $.
func literally(args []string) []string {
	var escaped []string
	for _, arg := range args {
		escaped = append(escaped, strings.ReplaceAll(arg, "$", "$$"))
	}
	return escaped
}

// restricted returns a container's part of what the restricted Pod Security level asks for.
func restricted() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
}

// networkPolicy lets certlet work in a namespace that denies by default. Egress is
// open, since the API server, ACME servers and DNS may be at any address and port.
func networkPolicy(meta metav1.ObjectMeta, ports []corev1.ContainerPort) *networkingv1.NetworkPolicy {
	policy := &networkingv1.NetworkPolicy{ObjectMeta: meta, Spec: networkingv1.NetworkPolicySpec{
		PodSelector: metav1.LabelSelector{MatchLabels: meta.Labels},
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress},
		Egress:      []networkingv1.NetworkPolicyEgressRule{{}},
	}}
	// Each port has a separate rule, so that a kustomize overlay can restrict one port alone.
	for _, port := range ports {
		policy.Spec.Ingress = append(policy.Spec.Ingress, networkingv1.NetworkPolicyIngressRule{
			Ports: []networkingv1.NetworkPolicyPort{{Port: new(intstr.FromInt32(port.ContainerPort))}},
		})
	}
	return policy
}

func containerPort(name, flag, address string) (corev1.ContainerPort, error) {
	_, text, _ := net.SplitHostPort(address)
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return corev1.ContainerPort{}, fmt.Errorf("%s=%s: a pod needs a fixed port", flag, address)
	}
	return corev1.ContainerPort{Name: name, ContainerPort: int32(port)}, nil
}
