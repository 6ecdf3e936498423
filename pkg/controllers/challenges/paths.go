package challenges

import (
	"cmp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/certlet/certlet/internal/api/names"
)

// keepRule is the annotation which says that the user's rule for host had no paths, and must stay when certlet removes its path.
func keepRule(host string) string {
	return "http01." + names.Prefix + "keep-" + names.Hash([]byte(host))
}

// ruleFor returns the index of the rule that serves host now, or -1.
func ruleFor(rules []networkingv1.IngressRule, host string) int {
	_, parent, _ := strings.Cut(host, ".")
	for _, pattern := range []string{host, "*." + parent, ""} {
		if i := slices.IndexFunc(rules, func(rule networkingv1.IngressRule) bool { return rule.Host == pattern }); i >= 0 {
			return i
		}
	}
	return -1
}

// isForALB reports whether the AWS Load Balancer Controller serves an Ingress.
func isForALB(ingress *networkingv1.Ingress) bool {
	for key := range ingress.Annotations {
		if strings.HasPrefix(key, "alb.ingress.kubernetes.io/") {
			return true
		}
	}
	return ptr.Deref(ingress.Spec.IngressClassName, ingress.Annotations["kubernetes.io/ingress.class"]) == "alb"
}

// addPath joins the rule that serves host, if there is one. F5 NGINX and GKE reject a second rule for a host, and a rule
// with only the solver's path would take all of the host's traffic away from a wildcard rule.
// The path goes first, for controllers that take the first match.
func addPath(ingress *networkingv1.Ingress, host string, path networkingv1.HTTPIngressPath) (changed bool) {
	if i, _ := findPath(ingress.Spec.Rules, path.Path); i >= 0 {
		return false
	}

	if isForALB(ingress) {
		// That controller puts every Prefix path before the ImplementationSpecific ones.
		path.PathType = new(networkingv1.PathTypeExact)
	}

	i := ruleFor(ingress.Spec.Rules, host)
	switch {
	case i < 0:
		ingress.Spec.Rules = slices.Insert(ingress.Spec.Rules, 0, networkingv1.IngressRule{Host: host})
		i = 0
	case ingress.Spec.Rules[i].HTTP == nil:
		metav1.SetMetaDataAnnotation(&ingress.ObjectMeta, keepRule(ingress.Spec.Rules[i].Host), host)
	}

	rule := &ingress.Spec.Rules[i]
	rule.HTTP = cmp.Or(rule.HTTP, new(networkingv1.HTTPIngressRuleValue))
	rule.HTTP.Paths = slices.Insert(rule.HTTP.Paths, 0, path)
	return true
}

// removePath undoes addPath.
func removePath(ingress *networkingv1.Ingress, path string) (changed bool) {
	i, j := findPath(ingress.Spec.Rules, path)
	if i < 0 {
		return false
	}
	rule := &ingress.Spec.Rules[i]
	switch {
	case len(rule.HTTP.Paths) > 1:
		rule.HTTP.Paths = slices.Delete(rule.HTTP.Paths, j, j+1)
	case metav1.HasAnnotation(ingress.ObjectMeta, keepRule(rule.Host)):
		rule.HTTP = nil
		delete(ingress.Annotations, keepRule(rule.Host))
	default:
		ingress.Spec.Rules = slices.Delete(ingress.Spec.Rules, i, i+1)
	}
	return true
}

// findPath returns the index of the rule, or -1, and of the path in it.
func findPath(rules []networkingv1.IngressRule, path string) (int, int) {
	for i, rule := range rules {
		if rule.HTTP == nil {
			continue
		}
		if j := slices.IndexFunc(rule.HTTP.Paths, func(p networkingv1.HTTPIngressPath) bool { return p.Path == path }); j >= 0 {
			return i, j
		}
	}
	return -1, -1
}
