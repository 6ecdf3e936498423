package challenges

import (
	"context"
	"maps"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typednetworkingv1 "k8s.io/client-go/kubernetes/typed/networking/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/retry"
)

func (r route) ingresses() typednetworkingv1.IngressInterface {
	return r.env.Client.NetworkingV1().Ingresses(r.env.Namespace)
}

func (r route) ingressPath() networkingv1.HTTPIngressPath {
	// F5 NGINX refuses a port's name in a solver's Ingress.
	port := networkingv1.ServiceBackendPort{Number: names.HTTP01ServicePort}
	backend := &networkingv1.IngressServiceBackend{Name: r.service(), Port: port}
	return networkingv1.HTTPIngressPath{
		// ingress-nginx refuses the dot of .well-known in an Exact path.
		Path: r.path(), PathType: new(networkingv1.PathTypeImplementationSpecific), Backend: networkingv1.IngressBackend{Service: backend},
	}
}

// ownIngress makes an Ingress for the challenge.
type ownIngress struct{ route }

func (s ownIngress) present(ctx context.Context) error {
	config := s.Solver.HTTP01.Ingress
	ingress := &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{
		Name: s.name(),
		// This label makes F5 NGINX merge the Ingress with the VirtualServer that has the same host.
		Labels: map[string]string{"acme.cert-manager.io/http01-solver": "true"},
		// The CA can connect from any address, so this overrides a default allow-list of ingress-nginx.
		Annotations: map[string]string{"nginx.ingress.kubernetes.io/whitelist-source-range": "0.0.0.0/0,::/0"},
	}}
	maps.Copy(ingress.Labels, config.IngressTemplate.Metadata.Labels)
	maps.Copy(ingress.Annotations, config.IngressTemplate.Metadata.Annotations)
	metav1.SetMetaDataLabel(&ingress.ObjectMeta, names.ManagedLabel, "true")
	if config.Class != "" {
		ingress.Annotations["kubernetes.io/ingress.class"] = config.Class
	} else if config.IngressClassName != "" {
		ingress.Spec.IngressClassName = &config.IngressClassName
	}
	addPath(ingress, s.host(), s.ingressPath())

	if _, err := s.ingresses().Create(ctx, ingress, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		return describeAPIError("creating an Ingress", err)
	}
	return nil
}

func (s ownIngress) cleanUp(ctx context.Context) error {
	if err := s.ingresses().Delete(ctx, s.name(), metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// existingIngress adds a path to the user's Ingress, for controllers that give each Ingress a separate address.
type existingIngress struct{ route }

func (s existingIngress) present(ctx context.Context) error {
	err := s.edit(ctx, func(ingress *networkingv1.Ingress) bool { return addPath(ingress, s.host(), s.ingressPath()) })
	return describeAPIError("adding a path to the Ingress that the solver names", err)
}

func (s existingIngress) cleanUp(ctx context.Context) error {
	err := s.edit(ctx, func(ingress *networkingv1.Ingress) bool { return removePath(ingress, s.path()) })
	if !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// edit retries many times after a conflict, because the challenges for all names of a certificate edit the Ingress at once.
func (s existingIngress) edit(ctx context.Context, change func(*networkingv1.Ingress) (changed bool)) error {
	const tries = 20
	backoff := retry.Backoff{First: 10 * time.Millisecond, Longest: 320 * time.Millisecond, Jitter: 2}
	return backoff.Do(ctx, tries, apierrors.IsConflict, func() error {
		ingress, err := s.ingresses().Get(ctx, s.Solver.HTTP01.Ingress.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if changed := change(ingress); !changed {
			return nil
		}
		_, err = s.ingresses().Update(ctx, ingress, metav1.UpdateOptions{})
		return err
	})
}
