package memoryapi

import (
	"fmt"
	"reflect"
	"slices"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// Custom names a resource that client-go has no Go type for. A server answers 404 for it until it is installed.
type Custom string

// These are the resources that Install takes. All are served at version v1.
const (
	Gateways                  Custom = "gateways.gateway.networking.k8s.io"
	ListenerSets              Custom = "listenersets.gateway.networking.k8s.io"
	HTTPRoutes                Custom = "httproutes.gateway.networking.k8s.io"
	Routes                    Custom = "routes.route.openshift.io"
	Certificates              Custom = "certificates.cert-manager.io"
	Issuers                   Custom = "issuers.cert-manager.io"
	CustomResourceDefinitions Custom = "customresourcedefinitions.apiextensions.k8s.io"
	APIServices               Custom = "apiservices.apiregistration.k8s.io"
)

// trait is a way in which the real server treats one resource differently from another.
type trait uint

const (
	clusterScoped trait = 1 << iota
	// withStatus gives a status subresource, which is then the only way to write the status.
	withStatus
	// withGeneration counts changes outside the metadata and the status.
	withGeneration
	// createdByUpdate lets an update create an object that is missing.
	createdByUpdate
	// versionRequired refuses an update that names no resource version.
	versionRequired
	// looseNames allows any name that fits in a URL path, such as one with a colon.
	looseNames
)

// resource describes what is served under one path.
type resource struct {
	schema.GroupVersionResource
	kind   string
	traits trait
	// goType is the struct of a built-in resource, and nil for a custom resource.
	goType reflect.Type
}

// catalog holds every resource that a server can serve. It never changes once it is built.
type catalog struct {
	byPath map[schema.GroupVersionResource]*resource
	byKind map[schema.GroupVersionKind]*resource
	byType map[reflect.Type]*resource
}

var resources = sync.OnceValue(func() *catalog {
	const workload = withStatus | withGeneration
	return newCatalog(
		builtIn[corev1.ConfigMap]("configmaps", 0),
		builtIn[corev1.Event]("events", createdByUpdate|looseNames),
		builtIn[corev1.Namespace]("namespaces", clusterScoped|withStatus),
		builtIn[corev1.Node]("nodes", clusterScoped|withStatus),
		builtIn[corev1.Pod]("pods", workload),
		builtIn[corev1.Secret]("secrets", 0),
		builtIn[corev1.Service]("services", withStatus|createdByUpdate),
		builtIn[corev1.ServiceAccount]("serviceaccounts", 0),
		builtIn[admissionv1.MutatingWebhookConfiguration]("mutatingwebhookconfigurations", clusterScoped|withGeneration|versionRequired),
		builtIn[admissionv1.ValidatingAdmissionPolicy]("validatingadmissionpolicies", clusterScoped|withStatus|withGeneration|versionRequired),
		builtIn[admissionv1.ValidatingAdmissionPolicyBinding]("validatingadmissionpolicybindings", clusterScoped|withGeneration|versionRequired),
		builtIn[admissionv1.ValidatingWebhookConfiguration]("validatingwebhookconfigurations", clusterScoped|withGeneration|versionRequired),
		builtIn[appsv1.DaemonSet]("daemonsets", workload),
		builtIn[appsv1.Deployment]("deployments", workload),
		builtIn[appsv1.ReplicaSet]("replicasets", workload),
		builtIn[appsv1.StatefulSet]("statefulsets", workload),
		builtIn[batchv1.CronJob]("cronjobs", workload),
		builtIn[batchv1.Job]("jobs", workload),
		builtIn[certificatesv1.CertificateSigningRequest]("certificatesigningrequests", clusterScoped|withStatus|looseNames),
		builtIn[coordinationv1.Lease]("leases", createdByUpdate|versionRequired),
		builtIn[discoveryv1.EndpointSlice]("endpointslices", withGeneration),
		builtIn[networkingv1.Ingress]("ingresses", withStatus|withGeneration),
		builtIn[networkingv1.NetworkPolicy]("networkpolicies", withGeneration),
		builtIn[policyv1.PodDisruptionBudget]("poddisruptionbudgets", withStatus|withGeneration|versionRequired),
		builtIn[rbacv1.ClusterRole]("clusterroles", clusterScoped|createdByUpdate|looseNames),
		builtIn[rbacv1.ClusterRoleBinding]("clusterrolebindings", clusterScoped|createdByUpdate|looseNames),
		builtIn[rbacv1.Role]("roles", createdByUpdate|looseNames),
		builtIn[rbacv1.RoleBinding]("rolebindings", createdByUpdate|looseNames),
		custom(Gateways, "Gateway", 0),
		custom(ListenerSets, "ListenerSet", 0),
		custom(HTTPRoutes, "HTTPRoute", 0),
		custom(Routes, "Route", 0),
		custom(Certificates, "Certificate", 0),
		custom(Issuers, "Issuer", 0),
		custom(CustomResourceDefinitions, "CustomResourceDefinition", clusterScoped),
		custom(APIServices, "APIService", clusterScoped),
	)
})

func newCatalog(all ...*resource) *catalog {
	c := &catalog{
		byPath: map[schema.GroupVersionResource]*resource{},
		byKind: map[schema.GroupVersionKind]*resource{},
		byType: map[reflect.Type]*resource{},
	}
	for _, r := range all {
		c.byPath[r.GroupVersionResource] = r
		c.byKind[r.groupVersionKind()] = r
		if !r.isCustom() {
			c.byType[reflect.PointerTo(r.goType)] = r
		}
	}
	return c
}

func builtIn[T any](plural string, traits trait) *resource {
	goType := reflect.TypeFor[T]()
	kinds, _, err := scheme.Scheme.ObjectKinds(reflect.New(goType).Interface().(runtime.Object))
	if err != nil {
		panic(err)
	}
	return &resource{GroupVersionResource: kinds[0].GroupVersion().WithResource(plural), kind: kinds[0].Kind, traits: traits, goType: goType}
}

func custom(name Custom, kind string, traits trait) *resource {
	traits |= withStatus | withGeneration | versionRequired
	return &resource{GroupVersionResource: name.GroupVersionResource(), kind: kind, traits: traits}
}

// GroupVersionResource returns what the dynamic client calls the resource.
func (c Custom) GroupVersionResource() schema.GroupVersionResource {
	return schema.ParseGroupResource(string(c)).WithVersion("v1")
}

func (c Custom) resource() *resource {
	r := resources().byPath[c.GroupVersionResource()]
	if r == nil {
		panic(fmt.Sprintf("memoryapi: %q is not in the table of resources", c))
	}
	return r
}

// resourceFor returns the resource of a built-in type, such as *corev1.Secret.
func resourceFor[T Object]() *resource {
	r := resources().byType[reflect.TypeFor[T]()]
	if r == nil {
		panic(fmt.Sprintf("memoryapi: %v is not in the table of resources", reflect.TypeFor[T]()))
	}
	return r
}

// resourceOf returns the resource of an object that is typed or unstructured.
func resourceOf(obj runtime.Object) (*resource, error) {
	if r := resources().byType[reflect.TypeOf(obj)]; r != nil {
		return r, nil
	}
	kind := obj.GetObjectKind().GroupVersionKind()
	if r := resources().byKind[kind]; r != nil {
		return r, nil
	}
	return nil, fmt.Errorf("%T of kind %q is not in the table of resources", obj, kind)
}

// Install makes the server serve custom resources, as installing their definitions would.
func (s *Server) Install(customs ...Custom) {
	s.mu.Lock()
	defer s.mu.Unlock()

	for _, c := range customs {
		s.installed.Insert(c.resource())
	}
}

// Uninstall deletes all objects of a custom resource, ends its watches, and stops serving it.
func (s *Server) Uninstall(c Custom) {
	s.mu.Lock()
	defer s.mu.Unlock()

	r := c.resource()
	for _, obj := range s.table(r).list("") {
		s.commit(r, obj, nil)
	}
	s.collectGarbage()
	for _, w := range slices.Clone(s.table(r).watchers) {
		w.end()
	}
	s.installed.Delete(r)
}

func (s *Server) serves(r *resource) bool {
	return r != nil && (!r.isCustom() || s.installed.Has(r))
}

func (r *resource) has(t trait) bool { return r.traits&t != 0 }

func (r *resource) isCustom() bool { return r.goType == nil }

func (r *resource) groupVersionKind() schema.GroupVersionKind {
	return r.GroupVersion().WithKind(r.kind)
}

func (r *resource) hasSubresource(name string) bool {
	switch name {
	case "":
		return true
	case "status":
		return r.has(withStatus)
	case "approval":
		return r.kind == "CertificateSigningRequest"
	case "token":
		return r.kind == "ServiceAccount"
	default:
		return false
	}
}

// newObject returns an object that is empty but for its kind.
func (r *resource) newObject() Object {
	var obj Object = &unstructured.Unstructured{}
	if !r.isCustom() {
		obj = reflect.New(r.goType).Interface().(Object)
	}
	obj.GetObjectKind().SetGroupVersionKind(r.groupVersionKind())
	return obj
}
