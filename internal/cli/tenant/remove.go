package tenant

import (
	"context"
	"fmt"

	"github.com/certlet/certlet/internal/cli/status"
)

// Remove takes a tenant out of the policies of an Issuer, and returns what it has done in sentences, also if it fails halfway.
func Remove(ctx context.Context, n *status.Namespace, issuers Issuers, tenant string) (done []string, _ error) {
	issuer := issuers.Shared
	if tenant == n.Name {
		return nil, fmt.Errorf("%s is the Issuer's own namespace, and no tenant; to change what it gets, edit the policy", tenant)
	}
	found, err := readCredentials(ctx, n, issuer)
	if err != nil {
		return nil, err
	}

	var changes []change
	for _, target := range found.guarded {
		if len(target.rulesFor(tenant)) == 0 {
			continue
		}
		text, err := without(target.text, tenant)
		if err != nil {
			return nil, cannotEdit(target, err)
		}
		removed := fmt.Sprintf("removed namespace %s from the policy on %s", tenant, target.source)
		changes = append(changes, change{credential: target, newText: text, done: []string{removed}})
	}
	if len(changes) == 0 {
		return nil, fmt.Errorf("%s does not list namespace %s; see its tenants with: certlet tenant list", issuer.ID, tenant)
	}
	if err := issuers.checkReach(ctx, n, changes); err != nil {
		return nil, err
	}
	return write(ctx, n, changes)
}

// without returns a policy's text with no rule for a tenant.
func without(text, tenant string) (string, error) {
	rules, err := parseRules(text)
	if err != nil {
		return "", err
	}
	if err := rules.remove(tenant); err != nil {
		return "", err
	}
	return rules.text()
}
