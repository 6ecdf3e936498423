package create

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/issuer/policy"
)

// policyFlags make a policy of one rule, or read one of any length from a file.
type policyFlags struct {
	rule fields
	file string
}

func (p *policyFlags) addFlags(flags *pflag.FlagSet) {
	f := &p.rule
	f.flags = flags
	f.list("allow-dns-names", "dnsNames",
		"Host names, in quotes: * is one label, and a leading ** is one or more. '*.{namespace}.svc' allows this namespace's Services.")
	f.list("allow-ip-ranges", "ipRanges", "Ranges of addresses, such as 10.0.0.0/8.")
	f.list("allow-uris", "uris", "URIs, or patterns such as 'spiffe://example.org/ns/{namespace}/**'.")
	f.list("allow-email-addresses", "emailAddresses", "Email addresses, or patterns such as '*@example.com'.")
	f.list("allow-common-names", "commonNames", "Common names besides the allowed host names. * is any text.")
	f.repeated("allow-organizations", "organizations", "An organization in the subject. * is any text.")
	f.list("allow-usages", "usages", "Extended usages. The default is server auth, client auth and email protection.")
	f.toggle("allow-ca", "isCA", "Also sign intermediates, which are constrained to the allowed names.")
	f.text("max-duration", "maxDuration", "Cut each certificate's lifetime to this, such as 30d.")
	flags.StringVar(&p.file, "policy", "", "A `FILE` with a list of rules, in place of the flags above.")
}

// text returns the policy, or "" if the user asked for none.
func (p *policyFlags) text() (string, error) {
	flag := p.rule.firstGiven()
	switch {
	case flag != "" && p.file != "":
		return "", fmt.Errorf("give either --policy or --%s; put that rule into the file", flag)
	case p.file != "":
		return p.fromFile()
	case flag == "":
		return "", nil
	}

	rule := documents.Mapping()
	if err := p.rule.writeTo(rule); err != nil {
		return "", err
	}
	if !allowsAName(rule) {
		return "", fmt.Errorf("--%s makes a policy, which refuses every name that it does not allow; add --allow-dns-names or the like", flag)
	}
	text, err := render(documents.List(rule))
	if err != nil {
		return "", err
	}

	err = checkPolicy(text)
	if wrong, ok := errors.AsType[*spec.FieldError](err); ok {
		return "", p.rule.blame(&spec.FieldError{Path: strings.TrimPrefix(wrong.Path, "[0]."), Problem: wrong.Problem})
	}
	return text, err
}

// checkPolicy returns the daemon's error for a policy.
func checkPolicy(text string) error {
	if _, err := spec.ParsePolicy(text); err != nil {
		return err
	}
	// The patterns are valid in every namespace or in none.
	_, err := policy.Parse("the new Issuer", text, metav1.NamespaceDefault)
	return err
}

func allowsAName(rule documents.Node) bool {
	for _, field := range []string{"dnsNames", "ipRanges", "uris", "emailAddresses", "commonNames"} {
		if len(rule.Get(field).Items()) > 0 {
			return true
		}
	}
	return false
}

func (p *policyFlags) fromFile() (string, error) {
	text, err := readText(p.file)
	if err != nil {
		return "", fmt.Errorf("--policy: %w", err)
	}
	if err := checkPolicy(text); err != nil {
		return "", fmt.Errorf("--policy: %s: %w", p.file, err)
	}
	return text, nil
}

// guard adds to a Plan the Secret with the policy, if the user asked for one. It never changes a credential of the user's,
// which may have a policy already, and which other Issuers may use.
func (p *policyFlags) guard(plan *Plan, issuer *spec.Issuer, fillsItsSecret bool) error {
	text, err := p.text()
	if err != nil || text == "" {
		return err
	}
	if !fillsItsSecret {
		return fmt.Errorf("this Issuer's policy belongs on a credential of yours; put it there first, and then leave out the policy's flags:\n%s",
			annotateCommand(issuer.Credentials().Sources()[0], text))
	}

	// The Secret has no data, and so is not of the type kubernetes.io/tls. Otherwise applying it again would erase the key.
	plan.guard = &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: issuer.KeySecret(), Annotations: map[string]string{names.PolicyAnnotation: text}},
	}
	return nil
}

// annotateCommand is what to type to put a policy on a credential such as Secret/corp-ca.
func annotateCommand(credential, text string) string {
	return fmt.Sprintf("kubectl annotate --overwrite %s %s", strings.ToLower(credential),
		diag.ShellQuote(names.PolicyAnnotation+"="+text))
}
