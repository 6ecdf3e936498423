package convert

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/documents"
	"github.com/certlet/certlet/internal/names"
	"github.com/certlet/certlet/internal/shell"
	"github.com/certlet/certlet/internal/spec"
)

// secretsOf returns the Secrets that an Issuer's spec names.
func secretsOf(node documents.Node, field string) (secrets []string) {
	if name := node.Get("name").Text(); strings.HasSuffix(field, "SecretRef") && name != "" {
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
	note := func(secret, host string) {
		notes = append(notes, fmt.Sprintf("allow its credential to be used: kubectl annotate secret %s %s", secret, shell.Quote(names.SendToAnnotation+"="+host)))
	}
	if issuer.ACME == nil {
		return nil
	}
	if binding := issuer.ACME.ExternalAccountBinding; binding != nil {
		note(binding.KeySecretRef.Name, issuer.ACME.Host())
	}
	for _, solver := range issuer.ACME.Solvers {
		// Parsing has checked both addresses.
		switch dns := cmp.Or(solver.DNS01, new(spec.DNS01)); {
		case dns.RFC2136 != nil && dns.RFC2136.TSIGSecret != nil:
			host, _, _ := net.SplitHostPort(dns.RFC2136.Nameserver)
			note(dns.RFC2136.TSIGSecret.Name, host)
		case dns.AcmeDNS != nil:
			server, _ := url.Parse(dns.AcmeDNS.Host)
			note(dns.AcmeDNS.AccountSecret.Name, server.Hostname())
		case dns.Webhook != nil:
			notes = append(notes, "its solver takes a cluster grant: run certlet with --dns01-webhook-groups="+dns.Webhook.GroupName)
		}
	}
	return notes
}
