package challenges

import (
	"context"
	"maps"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	typednetworkingv1 "k8s.io/client-go/kubernetes/typed/networking/v1"
	"k8s.io/client-go/util/retry"

	"github.com/certlet/certlet/internal/names"
)

func (r route) ingresses() typednetworkingv1.IngressInterface {
	return r.env.Client.NetworkingV1().Ingresses(r.env.Namespace)
}

func (r route) rule() networkingv1.IngressRule {
	return networkingv1.IngressRule{Host: r.host(), IngressRuleValue: networkingv1.IngressRuleValue{HTTP: &networkingv1.HTTPIngressRuleValue{
		Paths: []networkingv1.HTTPIngressPath{{
			// ingress-nginx refuses the dot of .well-known in an Exact path.
			Path: r.path(), PathType: new(networkingv1.PathTypeImplementationSpecific),
			Backend: networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: r.service(), Port: networkingv1.ServiceBackendPort{Name: names.HTTP01Port}}},
		}},
	}}}
}

// ownIngress makes an Ingress for the challenge.
type ownIngress struct{ route }

func (s ownIngress) present(ctx context.Context) error {
	config := s.Solver.HTTP01.Ingress
	ingress := &networkingv1.Ingress{
		// The CA comes from anywhere, whatever ingress-nginx allows by default.
		ObjectMeta: metav1.ObjectMeta{Name: s.name(), Annotations: map[string]string{"nginx.ingress.kubernetes.io/whitelist-source-range": "0.0.0.0/0,::/0"}},
		Spec:       networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{s.rule()}},
	}
	ingress.Labels = maps.Clone(config.IngressTemplate.Metadata.Labels)
	maps.Copy(ingress.Annotations, config.IngressTemplate.Metadata.Annotations)
	metav1.SetMetaDataLabel(&ingress.ObjectMeta, names.ManagedLabel, "true")
	if config.Class != "" {
		ingress.Annotations["kubernetes.io/ingress.class"] = config.Class
	} else if config.IngressClassName != "" {
		ingress.Spec.IngressClassName = &config.IngressClassName
	}
	if _, err := s.ingresses().Create(ctx, ingress, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		return failure("creating an Ingress", err)
	}
	return nil
}

func (s ownIngress) cleanUp(ctx context.Context) error {
	if err := s.ingresses().Delete(ctx, s.name(), metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// existingIngress adds a rule to the user's Ingress, for controllers that give each Ingress an address of its own.
type existingIngress struct{ route }

func (s existingIngress) present(ctx context.Context) error {
	return failure("adding a path to the Ingress that the solver names", s.edit(ctx, s.rule()))
}

func (s existingIngress) cleanUp(ctx context.Context) error {
	if err := s.edit(ctx); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// contended is for an Ingress that every name of a certificate edits at once.
var contended = wait.Backoff{Steps: 20, Duration: retry.DefaultRetry.Duration, Factor: 1.3, Jitter: 2}

// edit makes rules the challenge's only ones. They go first, for controllers that take the first match.
func (s existingIngress) edit(ctx context.Context, rules ...networkingv1.IngressRule) error {
	return retry.RetryOnConflict(contended, func() error {
		ingress, err := s.ingresses().Get(ctx, s.Solver.HTTP01.Ingress.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		others := slices.DeleteFunc(slices.Clone(ingress.Spec.Rules), func(rule networkingv1.IngressRule) bool {
			return rule.HTTP != nil && len(rule.HTTP.Paths) == 1 && rule.HTTP.Paths[0].Path == s.path()
		})
		if len(others)+len(rules) == len(ingress.Spec.Rules) {
			return nil
		}
		ingress.Spec.Rules = slices.Concat(rules, others)
		_, err = s.ingresses().Update(ctx, ingress, metav1.UpdateOptions{})
		return err
	})
}
