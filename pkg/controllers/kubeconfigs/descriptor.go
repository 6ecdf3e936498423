package kubeconfigs

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/rbac"
)

// Descriptor describes the kubeconfigs controller.
func Descriptor() builtin.Descriptor {
	var roles, subjects []string
	var limits grantable
	return builtin.Descriptor{
		Name:  "kubeconfigs",
		OptIn: true,
		AddFlags: func(flags *pflag.FlagSet) {
			flags.StringSliceVar(&roles, "grantable-roles", nil,
				"The roles that a Kubeconfig may ask for. A plain name, such as view, is a ClusterRole, and role/NAME is a Role. "+
					"certlet gets these roles too, because it can grant only what it has.")
			flags.StringSliceVar(&subjects, "grantable-subjects", nil,
				"The users and groups that a Kubeconfig's client certificate may name, as user/NAME or group/NAME.")
		},
		Needs: func(instance controllers.Instance) (rbac.Grant, error) {
			var err error
			limits, err = parseGrantable(roles, subjects)
			grant := objects.ControllerGrant(instance, objects.Kubeconfig,
				rbac.Rule("secrets", "get", "list", "watch", "create", "update", "delete"),
				rbac.Rule("serviceaccounts", "list", "watch", "create", "delete"),
				rbac.Rule("serviceaccounts/token", "create"),
				rbac.Rule("roles.rbac.authorization.k8s.io", "list", "watch", "create", "delete"),
				rbac.Rule("rolebindings.rbac.authorization.k8s.io", "list", "watch", "create", "delete"),
			)
			grant.Roles = limits.roles
			return grant, err
		},
		Uses: builtin.Issuers,
		New:  func(env builtin.Env) (controllers.Controller, error) { return build(env, limits), nil },
	}
}

// grantable is the operator's limit on what a Kubeconfig can get.
type grantable struct {
	roles    []rbacv1.RoleRef
	subjects []string
}

func parseGrantable(roles, subjects []string) (grantable, error) {
	var g grantable
	for _, text := range roles {
		role, err := spec.RoleRef(text)
		if err != nil {
			return g, fmt.Errorf("--grantable-roles: %q %w", text, err)
		}
		g.roles = append(g.roles, role)
	}

	for _, text := range subjects {
		kind, name, _ := strings.Cut(strings.TrimSpace(text), "/")
		kind = strings.ToLower(kind)
		if kind != "user" && kind != "group" {
			return g, fmt.Errorf("--grantable-subjects: %q is neither user/NAME nor group/NAME", text)
		}
		if _, err := spec.SubjectName(name); err != nil {
			return g, fmt.Errorf("--grantable-subjects: %q %w", name, err)
		}
		g.subjects = append(g.subjects, kind+"/"+name)
	}
	return g, nil
}

// allowed returns the roles that k may have. If k asks for more, or for nothing, refusal says what is wrong.
func (g grantable) allowed(k *spec.Kubeconfig) (roles []rbacv1.RoleRef, refusal error) {
	if err := g.checkSubjects(k); err != nil {
		return nil, err
	}
	if len(k.Roles) == 0 {
		return nil, controllers.Problemf(
			"NoRoles", "roles is empty, so the credential may do nothing; give one, such as [view], or delete the Kubeconfig")
	}

	for _, role := range k.RoleRefs() {
		if slices.Contains(g.roles, role) {
			roles = append(roles, role)
		} else {
			refusal = controllers.Problemf("NotGrantable", "the role %s is not grantable; "+
				"remove it, or add it to certlet's --grantable-roles and apply what certlet rbac then prints", spec.RoleName(role))
		}
	}
	return roles, refusal
}

// checkSubjects returns a Problem if k asks for a client certificate with a user or group that is not grantable.
func (g grantable) checkSubjects(k *spec.Kubeconfig) error {
	client := k.ClientCertificate
	if client == nil {
		return nil
	}

	asked := []string{"user/" + client.Username}
	for _, group := range client.Groups {
		asked = append(asked, "group/"+group)
	}
	for _, subject := range asked {
		if !slices.Contains(g.subjects, subject) {
			return controllers.Problemf("NotGrantable", "%s is not grantable; remove it, or add it to certlet's --grantable-subjects", subject)
		}
	}
	return nil
}
