package convert

import (
	"fmt"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/issuer/acme/dns01"
)

// secretsOf returns the Secrets that an Issuer's spec names.
func secretsOf(node documents.Node, field string) (secrets []string) {
	if name := node.Get("name").Text(); (strings.HasSuffix(field, "SecretRef") || field == "secretRef") && name != "" {
		return []string{name}
	} else if field == "secretName" {
		return []string{node.Text()}
	}
	for key, value := range node.Fields() {
		secrets = append(secrets, secretsOf(value, key)...)
	}
	for _, item := range node.Items() {
		secrets = append(secrets, secretsOf(item, field)...)
	}
	slices.Sort(secrets)
	return slices.Compact(secrets)
}

// sendTo returns a note for each credential that goes to a host which the Issuer names.
func sendTo(issuer *spec.Issuer) (notes []string) {
	note := func(kind, name string, entries ...string) {
		annotation := diag.ShellQuote(names.SendToAnnotation + "=" + strings.Join(entries, ","))
		notes = append(notes, fmt.Sprintf("allow its credential to be used: kubectl annotate %s %s %s", kind, name, annotation))
	}
	if vault := issuer.VaultConnection(); vault != nil {
		for _, secret := range vault.Credentials().Secrets {
			note("secret", secret, vault.SendTo()...)
		}
		for _, account := range vault.Credentials().ServiceAccounts {
			note("serviceaccount", account, vault.SendTokenTo()...)
			notes = append(notes, "it logs in as a ServiceAccount: install certlet with --issuer-service-accounts="+account)
		}
		if vault.Auth.Ambient() {
			notes = append(notes, "it logs in as certlet's pod: give that the IAM role, and run certlet with --issuer-ambient-credentials "+
				diag.ShellQuote("--issuer-ambient-send-to="+strings.Join(vault.SendTo(), ",")))
		}
	}
	if issuer.ACME == nil {
		return notes
	}
	if binding := issuer.ACME.ExternalAccountBinding; binding != nil {
		note("secret", binding.KeySecretRef.Name, issuer.ACME.Host())
	}
	for _, solver := range issuer.ACME.Solvers {
		provider := dns01.TraitsOf(solver.DNS01)
		if provider.Secret != "" {
			note("secret", provider.Secret, provider.Host)
		}
		if account := provider.ServiceAccount; account != "" {
			note("serviceaccount", account, provider.SendTokenTo...)
			notes = append(notes, "it logs in as a ServiceAccount: install certlet with --issuer-service-accounts="+account)
		}
		if provider.APIGroup != "" {
			notes = append(notes, "its solver takes a cluster grant: run certlet with --dns01-webhook-groups="+provider.APIGroup)
		}
	}
	return notes
}
