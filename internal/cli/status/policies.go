package status

import (
	"context"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/internal/trust"
)

// Policy is a policy that binds an Issuer, as the daemon last recorded it. Its JSON is a public interface.
type Policy struct {
	// Source is the credential that has the policy, such as Secret/corp-ca.
	Source string `json:"source"`
	Text   string `json:"text"`
}

// policiesOf returns the policies on an Issuer's credentials, and those that it inherits. The records are this namespace's
// own Secrets, so a tenant learns nothing of the signer's rules.
func (s *Survey) policiesOf(ctx context.Context, issuer *objects.Object) (all []Policy) {
	bound, _ := s.book.Bindings.Get(ctx, trust.Binding{Subject: issuer.ID.String()})
	sources := slices.Sorted(slices.Values(slices.Concat(bound.Credentials, bound.Inherited)))
	for _, source := range slices.Compact(sources) {
		guard, _ := s.book.Guards.Get(ctx, trust.Guard{Credential: source})
		if guard.Policy != "" && !policy.Lifts(guard.Policy) {
			all = append(all, Policy{Source: source, Text: guard.Policy})
		}
	}
	return all
}

// describePolicies returns the policies for an Issuer's page, with their lines indented as the user wrote them.
func describePolicies(policies []Policy) string {
	var text strings.Builder
	for _, p := range policies {
		text.WriteString("  policy on " + diag.Plain(p.Source) + ":\n")
		for line := range strings.Lines(strings.Trim(p.Text, "\r\n")) {
			content := strings.TrimLeft(line, " ")
			indent := line[:len(line)-len(content)]
			text.WriteString("    " + indent + diag.Plain(strings.TrimSpace(content)) + "\n")
		}
	}
	return text.String()
}
