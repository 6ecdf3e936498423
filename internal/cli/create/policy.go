package create

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/clusterdomain"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/issuer/policy"
)

// policyFlags make a policy of one rule, or read one of any length from a file.
type policyFlags struct {
	rule Rule
	file string
}

func (p *policyFlags) addFlags(flags *pflag.FlagSet) {
	p.rule.AddFlags(flags, "allow-")
	flags.StringVar(&p.file, "policy", "", "A `FILE` with a list of rules, in place of the flags above.")
}

// text returns the policy, or "" if the user asked for none.
func (p *policyFlags) text() (string, error) {
	flag := p.rule.fields.firstGiven()
	switch {
	case flag != "" && p.file != "":
		return "", fmt.Errorf("give either --policy or --%s; put that rule into the file", flag)
	case p.file != "":
		return p.fromFile()
	case flag == "":
		return "", nil
	}

	rule, err := p.rule.Node()
	if err != nil {
		return "", err
	}
	return render(documents.List(rule))
}

// checkPolicy returns the daemon's error for a policy.
func checkPolicy(text string) error {
	if _, err := spec.ParsePolicy(text); err != nil {
		return err
	}
	// The patterns are valid in every namespace or in none.
	scope := policy.Scope{Namespace: metav1.NamespaceDefault, ClusterDomain: clusterdomain.Default}
	parsed, err := policy.Parse("the new Issuer", text, scope)
	if parsed == nil {
		return err
	}
	return parsed.CheckIntermediates()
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
	rules, err := spec.ParsePolicy(text)
	if err != nil {
		return err
	}
	if issuer.CA == nil && slices.ContainsFunc(rules, func(rule spec.PolicyRule) bool { return rule.IsCA }) {
		return fmt.Errorf("leave out --allow-ca, or isCA in the policy, since %w", policy.ErrNeedsCAIssuer)
	}
	if !fillsItsSecret {
		return fmt.Errorf("this Issuer's policy belongs on a credential of yours; put it there first, and then leave out the policy's flags. "+
			"This command replaces any policy that is there, with the rules for its tenants:\n%s",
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
