package create

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/spec"
)

// Rule is the flags that make one rule of a policy.
type Rule struct {
	fields fields
	prefix string
}

// AddFlags declares the flags. The prefix comes before the name of each flag that allows names or usages.
func (r *Rule) AddFlags(flags *pflag.FlagSet, prefix string) {
	r.prefix = prefix
	f := &r.fields
	f.flags = flags
	f.list(prefix+"dns-names", "dnsNames",
		"Host names, in quotes: * is one label, and a leading ** is one or more. '*.{namespace}.svc' allows this namespace's Services.")
	f.toggle(prefix+"service-short-names", "serviceShortNames",
		"Also web and web.NAMESPACE, for a Service whose web.NAMESPACE.svc is allowed.")
	f.list(prefix+"ip-ranges", "ipRanges", "Ranges of addresses, such as 10.0.0.0/8.")
	f.list(prefix+"uris", "uris", "URIs, or patterns such as 'spiffe://example.org/ns/{namespace}/**'.")
	f.list(prefix+"email-addresses", "emailAddresses", "Email addresses, or patterns such as '*@example.com'.")
	f.list(prefix+"common-names", "commonNames", "Common names besides the allowed host names. * is any text.")
	f.repeated(prefix+"organizations", "organizations", "An organization in the subject. * is any text.")
	f.list(prefix+"usages", "usages", "Extended usages. The default is server auth, client auth and email protection.")
	f.toggle("allow-ca", "isCA", "Also sign intermediates, which are constrained to the allowed names.")
	f.text("max-duration", "maxDuration", "Cut each certificate's lifetime to this, such as 30d.")
}

// Node returns the rule, checked as the daemon would check it. It returns the zero Node if the user gave none of the flags.
func (r *Rule) Node() (documents.Node, error) {
	flag := r.fields.firstGiven()
	if flag == "" {
		return documents.Node{}, nil
	}
	rule := documents.Mapping()
	if err := r.fields.writeTo(rule); err != nil {
		return documents.Node{}, err
	}
	if !allowsAName(rule) {
		return documents.Node{}, fmt.Errorf("--%s makes a policy, which refuses every name that it does not allow; add --%sdns-names or the like",
			flag, r.prefix)
	}
	text, err := render(documents.List(rule))
	if err != nil {
		return documents.Node{}, err
	}

	err = checkPolicy(text)
	if wrong, ok := errors.AsType[*spec.FieldError](err); ok {
		err = r.fields.blame(&spec.FieldError{Path: strings.TrimPrefix(wrong.Path, "[0]."), Problem: wrong.Problem})
	}
	return rule, err
}

func allowsAName(rule documents.Node) bool {
	for _, field := range []string{"dnsNames", "ipRanges", "uris", "emailAddresses", "commonNames"} {
		if len(rule.Get(field).Items()) > 0 {
			return true
		}
	}
	return false
}
