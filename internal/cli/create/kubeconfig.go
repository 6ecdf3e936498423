package create

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/cli/help"
)

// Kubeconfig is the Form of a Kubeconfig.
type Kubeconfig struct{ fields fields }

// AddFlags implements Form.
func (k *Kubeconfig) AddFlags(flags *pflag.FlagSet) {
	f := &k.fields
	f.flags = flags
	f.text("secret-name", "secretName", "The Secret that gets the kubeconfig. The default is NAME-kubeconfig.")
	f.list("roles", "roles", "The roles to bind in this namespace: view is a ClusterRole, and role/deployer a Role.")
	f.text("validity", "validity", "How long each credential lasts. The default is 24h.")
	f.text("server", "server", "The API server's `URL`. The default is the one that the daemon uses, which may work only in the cluster.")
	f.certificates("ca-bundle", "caBundle", "A `FILE` with the roots for --server. The default is the cluster's CA.")
	f.toggle("self-refresh", "selfRefresh", "Let the credential get its own Secret, and so the next credential.")
	help.Group(flags, "Flags for the kubeconfig")

	f.text("issuer", "clientCertificate.issuerRef.name", "A ca Issuer that the API server trusts for clients.")
	f.text("username", "clientCertificate.username", "The user's name. It must be in the daemon's --grantable-subjects.")
	f.list("groups", "clientCertificate.groups", "The user's groups. Each must be in the daemon's --grantable-subjects.")
	help.Group(flags, "Flags for a client certificate in place of a token")
}

// Plan implements Form.
func (k *Kubeconfig) Plan(name string) (*Plan, error) {
	p := &Plan{ID: objects.ID{Kind: objects.Kubeconfig, Name: name}}
	obj, err := p.add(p.ID, with("secretName", documents.Text(withSuffix(name, "-kubeconfig"))), &k.fields)
	if err != nil {
		return nil, err
	}
	secret := obj.Kubeconfig.SecretName
	p.Next = []string{fmt.Sprintf("kubectl get secret %s -o 'jsonpath={.data.kubeconfig}' | base64 -d > %s.yaml", secret, name)}
	return p, nil
}
