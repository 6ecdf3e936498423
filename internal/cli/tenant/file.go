package tenant

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/cli/manifests"
	"github.com/certlet/certlet/internal/pki"
)

// DefaultAccount is the ServiceAccount whose token a tenant shows to the signer.
const DefaultAccount = "signer-client"

// FileOptions are what the user may choose of a tenant's file. Name and Server may be empty.
type FileOptions struct{ Name, Server, Account string }

// File is the manifests that a tenant applies.
type File struct {
	Text string
	// Warning is "" unless the file will not work as things are.
	Warning string
	// Steps are the commands that the tenant runs.
	Steps []string
}

// File returns a ServiceAccount and a remote Issuer, with which a tenant uses the named Issuer. They hold no secret.
func (s *Signer) File(tenant, issuer string, o FileOptions) (File, error) {
	id, err := s.remoteID(issuer, strings.TrimSpace(o.Name))
	if err != nil {
		return File{}, err
	}
	account := strings.TrimSpace(o.Account)
	text, err := yaml.Marshal(map[string]spec.Remote{"remote": {
		Server: cmp.Or(strings.TrimSpace(o.Server), "https://"+s.host), Issuer: issuer,
		CABundle: string(pki.EncodeCertificates(s.roots...)), ServiceAccountRef: &spec.AccountRef{Name: account},
	}})
	if err != nil {
		return File{}, err
	}
	parsed, err := spec.ParseIssuer(string(text))
	if err != nil {
		return File{}, fmt.Errorf("check --server and --service-account: %w", err)
	}

	file := File{Steps: []string{
		fmt.Sprintf("certlet manifests -n %s --issuer-service-accounts=%s | kubectl apply -f -", tenant, account),
		"kubectl apply -f FILE",
	}}
	if server := parsed.Remote.URL(); s.certificate.VerifyHostname(server.Hostname()) != nil {
		file.Warning = fmt.Sprintf("the signer's certificate lacks the name %s, so the tenant will not trust it; "+
			"install certlet in namespace %s with --signer-hosts=%s", server.Hostname(), s.namespace, server.Host)
	}

	var stream strings.Builder
	fmt.Fprintf(&stream, "# Gives namespace %s the Issuer %s, for which namespace %s signs.\n"+
		"# The certlet in namespace %[1]s must run with --issuer-service-accounts=%[4]s.\n", tenant, id.Name, s.namespace, account)
	err = manifests.Print(&stream, []runtime.Object{
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: account}},
		&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: id.ConfigMapName(), Labels: map[string]string{names.KindLabel: string(id.Kind)}},
			Data:       map[string]string{names.SpecKey: string(text)},
		},
	})
	file.Text = stream.String()
	return file, err
}

// remoteID names the tenant's Issuer. The tenant has a built-in CA of its own, so a shared built-in CA is named after its namespace.
func (s *Signer) remoteID(issuer, given string) (objects.ID, error) {
	if issuer == records.BuiltinCA {
		issuer = s.namespace
	}
	id := objects.ID{Kind: objects.Issuer, Name: cmp.Or(given, issuer)}
	if id == objects.BuiltinIssuer || len(validation.IsDNS1123Subdomain(id.ConfigMapName())) > 0 {
		return id, fmt.Errorf("--name: %.80q cannot name the tenant's Issuer; use lower-case letters, digits, '-' and '.', and not %s",
			id.Name, records.BuiltinCA)
	}
	return id, nil
}
