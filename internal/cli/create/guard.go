package create

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/cli/status"
)

// existingGuard is how the Secret that is to hold a Plan's policy differs from the Plan.
type existingGuard struct {
	exists         bool
	hasWantedRules bool
	// otherRules has a line for each rule that the Plan lacks, such as those of certlet tenant add. Each line follows a newline.
	otherRules string
}

// readGuard returns the zero value if the Plan has no policy, or if the Secret is missing or the user may not read it.
func (p *Plan) readGuard(ctx context.Context, n *status.Namespace) (existingGuard, error) {
	if p.guard == nil {
		return existingGuard{}, nil
	}
	secret, err := n.SecretIfReadable(ctx, p.guard.Name)
	if err != nil || secret == nil {
		return existingGuard{}, err
	}
	wanted, err := spec.ParsePolicy(p.guard.Annotations[names.PolicyAnnotation])
	if err != nil {
		return existingGuard{}, err
	}

	// A policy that is missing, lifted or unreadable has no rules to keep.
	present, unreadable := spec.ParsePolicy(secret.Annotations[names.PolicyAnnotation])
	others := rulesNotIn(wanted, present)
	// A policy of no rules is meant to allow nothing, which no other policy does.
	allowsTooMuch := len(wanted) == 0 && len(others) > 0
	found := existingGuard{exists: true, hasWantedRules: unreadable == nil && !allowsTooMuch && len(rulesNotIn(present, wanted)) == 0}
	for _, rule := range others {
		text, err := json.Marshal(rule)
		if err != nil {
			return existingGuard{}, err
		}
		found.otherRules += "\n- " + string(text)
	}
	return found, nil
}

// rulesNotIn returns those of rules that a policy lacks.
func rulesNotIn(policy, rules []spec.PolicyRule) []spec.PolicyRule {
	return slices.DeleteFunc(slices.Clone(rules), func(rule spec.PolicyRule) bool {
		return slices.ContainsFunc(policy, func(other spec.PolicyRule) bool { return reflect.DeepEqual(rule, other) })
	})
}

// describeLoss returns what to add to a remedy that would replace the Secret's policy with the Plan's.
func (g existingGuard) describeLoss() string {
	if g.otherRules == "" {
		return ""
	}
	return "\nThat would delete these rules from the policy; to keep any, put all the rules that you want into a file for --policy:" +
		g.otherRules
}
