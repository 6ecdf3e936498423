package cainjector

import (
	"fmt"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/rbac"
)

// grant is the permission to patch the targets, and a policy that narrows it to caBundle.
func grant(instance controllers.Instance, targets []target) rbac.Grant {
	g := objects.ReaderGrant(instance, rbac.Rule("configmaps", "get"), rbac.Rule("secrets", "get", "list", "watch"))
	for _, t := range targets {
		g.ClusterRules = append(g.ClusterRules, rbac.Named(rbac.Rule(t.GroupResource().String(), "get", "watch", "patch"), t.name))
	}

	meta := metav1.ObjectMeta{Name: instance.Name + "." + instance.Namespace}
	policy := admissionregistrationv1.ValidatingAdmissionPolicySpec{
		FailurePolicy:    new(admissionregistrationv1.Fail),
		MatchConstraints: &admissionregistrationv1.MatchResources{},
		MatchConditions: []admissionregistrationv1.MatchCondition{{
			Name:       "certlet",
			Expression: fmt.Sprintf("request.userInfo.username == 'system:serviceaccount:%s:%s'", instance.Namespace, instance.Name),
		}},
	}
	require := func(expression string) {
		policy.Validations = append(policy.Validations, admissionregistrationv1.Validation{
			Expression: expression, Message: "certlet may change caBundle and nothing else", Reason: new(metav1.StatusReasonForbidden),
		})
	}
	// The API server itself changes these.
	require(same("object.metadata", "oldObject.metadata", "generation", "managedFields", "resourceVersion"))
	for _, k := range kinds {
		policy.MatchConstraints.ResourceRules = append(policy.MatchConstraints.ResourceRules, admissionregistrationv1.NamedRuleWithOperations{
			RuleWithOperations: admissionregistrationv1.RuleWithOperations{
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create, admissionregistrationv1.Update},
				Rule: admissionregistrationv1.Rule{
					APIGroups: []string{k.Group}, APIVersions: []string{k.Version}, Resources: []string{k.Resource},
				},
			},
		})
		require(fmt.Sprintf("request.resource.resource != '%s' ||\n%s", k.Resource, k.onlyCABundle))
	}
	binding := admissionregistrationv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: meta.Name, ValidationActions: []admissionregistrationv1.ValidationAction{admissionregistrationv1.Deny},
	}
	g.Guards = []runtime.Object{
		&admissionregistrationv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: policy},
		&admissionregistrationv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: binding},
	}
	return g
}

// same is CEL for "a and b are equal but for these keys". It goes over every key,
// so it also covers fields that later versions of Kubernetes add.
func same(a, b string, but ...string) string {
	return fmt.Sprintf("dyn(%[1]s).all(k, k in ['%[3]s'] || k in dyn(%[2]s) && dyn(%[1]s)[k] == dyn(%[2]s)[k]) && "+
		"dyn(%[2]s).all(k, k in ['%[3]s'] || k in dyn(%[1]s))",
		a, b, strings.Join(but, "', '"))
}

// sameBut is CEL for "a and b are equal but for what is at this path". Metadata has a rule of its own.
func sameBut(a, b string, path ...string) string {
	var levels []string
	for _, key := range path {
		but := []string{key}
		if a == "object" {
			but = append(but, "metadata")
		}
		levels, a, b = append(levels, same(a, b, but...)), a+"."+key, b+"."+key
	}
	return strings.Join(levels, " &&\n")
}
