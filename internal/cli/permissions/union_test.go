package permissions

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/certlet/certlet/pkg/rbac"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-helpers/auth/rbac/validation"
)

type rules = []rbacv1.PolicyRule

func TestUnionIsCompact(t *testing.T) {
	got := List(Union(
		rbac.Grant{Rules: rules{rbac.Rule("secrets", "watch", "get"), rbac.Named(rbac.Rule("leases.coordination.k8s.io", "update"), "b", "a")}},
		rbac.Grant{Rules: rules{rbac.Named(rbac.Rule("secrets", "get", "delete"), "a"), rbac.Rule("secrets", "get"),
			rbac.Rule("deployments.apps/scale", "get")}},
		rbac.Grant{ClusterRules: rules{rbac.Rule("nodes", "get")}},
	))
	const want = `  secrets: get, watch
  secrets named a: delete
  deployments.apps/scale: get
  leases.coordination.k8s.io named a: update
  leases.coordination.k8s.io named b: update
  nodes (cluster scope): get
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestUnionGrantsExactlyItsPartsInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for range 200 {
		var grants []rbac.Grant
		var all rules
		for range 1 + random.IntN(8) {
			rule := rbac.Rule(pick("secrets", "secrets.example.com", "serviceaccounts", "serviceaccounts/token"),
				pick("get", "list"), pick("get", "create", "update"))
			if name := pick("", "a", "b"); name != "" {
				rule = rbac.Named(rule, name, pick("a", "c"))
			}
			all = append(all, rule)
			grants = append(grants, rbac.Grant{Rules: rules{rule},
				Roles: []rbacv1.RoleRef{{Kind: pick("Role", "ClusterRole"), Name: pick("view", "edit")}}})
		}
		union := Union(grants...)
		_, lost := validation.Covers(union.Rules, all)
		_, gained := validation.Covers(all, union.Rules)
		if len(lost)+len(gained)+len(union.ClusterRules) > 0 {
			t.Fatalf("the union of %v lost %v and gained %v", all, lost, gained)
		}
		slices.Reverse(grants)
		if again := Union(append(grants, union)...); !reflect.DeepEqual(again, union) {
			t.Fatalf("in another order, got %+v, want %+v", again, union)
		}
	}
}

func TestObjects(t *testing.T) {
	local := []string{"ServiceAccount team/certlet", "Role team/certlet", "RoleBinding team/certlet"}
	for _, c := range []struct {
		grant rbac.Grant
		more  []string
	}{
		{rbac.Grant{Rules: rules{rbac.Rule("secrets", "get")}}, nil},
		{rbac.Grant{Roles: []rbacv1.RoleRef{{Kind: "ClusterRole", Name: "view"}}}, []string{"RoleBinding team/certlet:holds:clusterrole:view"}},
		{
			rbac.Grant{ClusterRules: rules{rbac.Rule("nodes", "get")},
				Guards: []runtime.Object{&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "guard"}}}},
			[]string{"ConfigMap /guard", "ClusterRole /certlet.team", "ClusterRoleBinding /certlet.team"},
		},
	} {
		var got []string
		for _, obj := range Objects(c.grant, "team", "certlet") {
			meta := obj.(metav1.Object)
			got = append(got, reflect.TypeOf(obj).Elem().Name()+" "+meta.GetNamespace()+"/"+meta.GetName())
		}
		if want := slices.Concat(local, c.more); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
