package spec

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-ldap/ldap/v3"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/certlet/certlet/internal/pki"
)

// RenderRequest returns a Certificate's spec that asks for r. A tenant sends its request to the signer in this form, so that the
// request goes through the same checks as a local Certificate.
func RenderRequest(r *pki.Request) string {
	c := Certificate{
		SecretName: "remote", LiteralSubject: renderSubject(r.Subject), Duration: new(Duration(r.Lifetime)), IsCA: r.IsCA,
		DNSNames: r.DNSNames, IPAddresses: texts(r.IPAddresses), URIs: texts(r.URIs), EmailAddresses: r.EmailAddresses,
		PrivateKey: PrivateKey{Algorithm: r.Key.Algorithm, Size: r.Key.Size}, Usages: UsageNames(r.KeyUsage|r.ImpliedUsage, r.ExtKeyUsage),
	}
	for _, name := range r.OtherNames {
		c.OtherNames = append(c.OtherNames, OtherName{name.OID.String(), name.Value})
	}
	for name, algorithm := range signatureAlgorithms {
		if algorithm == r.Signature {
			c.SignatureAlgorithm = name
		}
	}
	if r.IsCA {
		c.NameConstraints = &NameConstraints{r.Constraints.Critical, renderSubtrees(r.Constraints.Permitted),
			renderSubtrees(r.Constraints.Excluded)}
	}

	text, err := json.Marshal(c)
	utilruntime.Must(err) // Every field of a Certificate can be encoded as JSON.
	return string(text)
}

// UsageNames is how a spec spells these usages.
func UsageNames(keyUsage x509.KeyUsage, extended []x509.ExtKeyUsage) []string {
	var names []string
	remaining := keyUsage
	for _, name := range slices.Sorted(maps.Keys(keyUsages)) {
		if remaining&keyUsages[name] != 0 {
			names = append(names, name)
			// A usage may have two names, and is listed only once.
			remaining &^= keyUsages[name]
		}
	}
	for _, usage := range extended {
		names = append(names, UsageName(usage))
	}
	return names
}

// renderSubject is the reverse of literalSubject.
func renderSubject(subject pkix.RDNSequence) string {
	var names []string
	for _, name := range slices.Backward(subject) {
		var attributes []string
		for _, a := range (&pki.Request{Subject: pkix.RDNSequence{name}}).Attributes() {
			attributes = append(attributes, a.Type+"="+ldap.EscapeDN(a.Value))
		}
		names = append(names, strings.Join(attributes, "+"))
	}
	return strings.Join(names, ",")
}

func renderSubtrees(s pki.Subtrees) Subtrees {
	return Subtrees{DNSDomains: s.DNS, IPRanges: texts(s.IPs), EmailAddresses: s.Emails, URIDomains: s.URIs}
}

func texts[T fmt.Stringer](values []T) (all []string) {
	for _, value := range values {
		all = append(all, value.String())
	}
	return all
}
