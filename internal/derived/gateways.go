package derived

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/pkg/controllers"
)

// GatewayAPI is the group and version of Gateways and ListenerSets.
var GatewayAPI = schema.GroupVersion{Group: "gateway.networking.k8s.io", Version: "v1"}

// Listeners is the part of a Gateway or ListenerSet that certlet reads.
type Listeners struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		// ParentRef is a ListenerSet's Gateway.
		ParentRef spec.ParentRef `json:"parentRef"`
		Listeners []listener     `json:"listeners"`
	} `json:"spec"`
}

type listener struct {
	Name     string `json:"name"`
	Hostname string `json:"hostname"`
	TLS      struct {
		Mode            string           `json:"mode"`
		CertificateRefs []certificateRef `json:"certificateRefs"`
	} `json:"tls"`
}

type certificateRef struct {
	Group     string `json:"group"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// isSecretIn reports whether the reference is to a Secret in the listener's namespace, as it is by default.
func (ref certificateRef) isSecretIn(namespace string) bool {
	isCore := ref.Group == "" || ref.Group == "core"
	isSecret := ref.Kind == "" || ref.Kind == "Secret"
	isLocal := ref.Namespace == "" || ref.Namespace == namespace
	return isCore && isSecret && isLocal
}

// ReadListeners converts a Gateway or ListenerSet for a cache.
func ReadListeners(obj *unstructured.Unstructured) *Listeners {
	l := new(Listeners)
	// The CRD's schema has checked the types. If decoding fails all the same, ForListeners reports that there are no listeners.
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, l)
	l.ManagedFields = nil
	return l
}

// ForListeners returns Parents.Wanted for the Gateways or ListenerSets of an instance.
func ForListeners(instance controllers.Instance) func(*Listeners) ([]spec.Certificate, error) {
	return func(l *Listeners) ([]spec.Certificate, error) {
		// A Gateway with no TLS listener of its own may be annotated for its ListenerSets to inherit the Issuer.
		hasTLS := slices.ContainsFunc(l.Spec.Listeners, func(one listener) bool { return len(one.TLS.CertificateRefs) > 0 })
		if l.Kind == "Gateway" && !hasTLS && slices.Contains(instance.Controllers, "listenersets") {
			return nil, nil
		}

		var ignored []string
		if servesCertManager(instance, l.Kind) {
			ignored = certmanager.List(l.Annotations[certmanager.IgnoredListeners])
		}
		return l.certificates(ignored)
	}
}

func (l *Listeners) certificates(ignored []string) ([]spec.Certificate, error) {
	var hosts Hosts
	for _, listener := range l.Spec.Listeners {
		if listener.TLS.Mode == "Passthrough" || slices.Contains(ignored, listener.Name) {
			continue
		}
		for _, ref := range listener.TLS.CertificateRefs {
			switch {
			case !ref.isSecretIn(l.Namespace):
				hosts.Skip(fmt.Sprintf("listener %s names %s, which is not a Secret in this namespace", listener.Name, ref.Name))
			case listener.Hostname == "":
				hosts.Skip(fmt.Sprintf("listener %s needs a hostname", listener.Name))
				// Adding the Secret with no hosts keeps any Certificate that it has.
				hosts.Add(ref.Name)
			default:
				hosts.Add(ref.Name, listener.Hostname)
			}
		}
	}
	return hosts.Certificates("add a listener with a hostname and tls.certificateRefs")
}
