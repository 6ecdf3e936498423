package kubeconfigs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/certlet/certlet/internal/api/spec"
)

func TestWhatIsGrantable(t *testing.T) {
	limits, err := parseGrantable([]string{"view", "Role/deployer"}, []string{"user/ci", " Group/builders"})
	if err != nil {
		t.Fatal(err)
	}
	const client = "roles: [view]\nclientCertificate: {issuerRef: {name: ca}, "
	for fields, want := range map[string]struct {
		roles   int
		refusal string
	}{
		"roles: [view, role/deployer]":               {2, "<nil>"},
		"roles: [view, edit]":                        {1, "the role edit is not grantable"},
		"roles: [deployer]":                          {0, "the role deployer is not grantable"},
		"roles: []":                                  {0, "roles is empty"},
		client + "username: ci, groups: [builders]}": {1, "<nil>"},
		client + "username: CI}":                     {0, "user/CI is not grantable"},
		client + "username: ci, groups: [admins]}":   {0, "group/admins is not grantable"},
	} {
		k, err := spec.ParseKubeconfig("secretName: a\n" + fields)
		if err != nil {
			t.Fatal(err)
		}
		if roles, refusal := limits.allowed(k); len(roles) != want.roles || !strings.Contains(fmt.Sprint(refusal), want.refusal) {
			t.Errorf("%s: got %v and %v, want %v", fields, roles, refusal, want)
		}
	}
}
