package permissions

import (
	"strings"

	"github.com/certlet/certlet/pkg/rbac"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Objects returns the ServiceAccount called name and all that gives it the grant.
func Objects(g rbac.Grant, namespace, name string) []runtime.Object {
	local := metav1.ObjectMeta{Namespace: namespace, Name: name}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name}}
	objects := []runtime.Object{
		&corev1.ServiceAccount{ObjectMeta: local},
		&rbacv1.Role{ObjectMeta: local, Rules: g.Rules},
		&rbacv1.RoleBinding{ObjectMeta: local, Subjects: subjects, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name}},
	}
	for _, role := range g.Roles {
		binding := metav1.ObjectMeta{Namespace: namespace, Name: name + ":holds:" + strings.ToLower(role.Kind) + ":" + role.Name}
		objects = append(objects, &rbacv1.RoleBinding{ObjectMeta: binding, Subjects: subjects, RoleRef: role})
	}
	// Guards go first, so that the permissions never exist without them.
	objects = append(objects, g.Guards...)
	if len(g.ClusterRules) > 0 {
		global := metav1.ObjectMeta{Name: name + "." + namespace}
		objects = append(objects,
			&rbacv1.ClusterRole{ObjectMeta: global, Rules: g.ClusterRules},
			&rbacv1.ClusterRoleBinding{ObjectMeta: global, Subjects: subjects,
				RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: global.Name}})
	}
	return objects
}

// List returns the grant's rules, one to a line.
func List(g rbac.Grant) string {
	var b strings.Builder
	write := func(rules []rbacv1.PolicyRule, scope string) {
		for _, rule := range compact(rules) {
			resource, subresource, isSub := strings.Cut(rule.Resources[0], "/")
			resource = strings.TrimSuffix(resource+"."+rule.APIGroups[0], ".")
			if isSub {
				resource += "/" + subresource
			}
			if len(rule.ResourceNames) > 0 {
				resource += " named " + rule.ResourceNames[0]
			}
			b.WriteString("  " + resource + scope + ": " + strings.Join(rule.Verbs, ", ") + "\n")
		}
	}
	write(g.Rules, "")
	write(g.ClusterRules, " (cluster scope)")
	return b.String()
}
