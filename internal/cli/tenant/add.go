// Package tenant shares an Issuer with other namespaces. It adds, lists and removes them (add.go, list.go, remove.go) by editing
// the text of a policy (rules.go, limits.go) on the Issuer's credentials (credentials.go), which other Issuers may share (others.go).
// It also makes the file that a tenant applies (file.go), which says how to reach this namespace's signer (signer.go).
package tenant

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/issuer/policy"
)

// ParseNamespace reads the name of a tenant from the command line.
func ParseNamespace(argument string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(argument))
	if len(validation.IsDNS1123Label(name)) > 0 {
		return "", fmt.Errorf("%.80q is not the name of one namespace; for a pattern such as team-*, edit the policy", argument)
	}
	return name, nil
}

// Add lists a tenant in the policies of an Issuer, and returns what it has done in sentences, also if it fails halfway.
// The rule has no field namespaces yet. If it is the zero Node, Add only checks that the tenant is listed.
func Add(ctx context.Context, n *status.Namespace, issuers Issuers, tenant string, rule documents.Node) (done []string, _ error) {
	issuer := issuers.Shared
	if tenant == n.Name {
		return nil, fmt.Errorf("%s is the Issuer's own namespace; name the tenant, and give the signer's namespace with --namespace", tenant)
	}
	found, err := readCredentials(ctx, n, issuer)
	if err != nil {
		return nil, err
	}
	if rule.Node == nil {
		if !found.lists(tenant) {
			return nil, fmt.Errorf("%s does not list namespace %s yet; say which names it may get, with --dns-names or the like", issuer.ID, tenant)
		}
		return []string{fmt.Sprintf("%s lists namespace %s already, and its policy is unchanged", issuer.ID, tenant)}, nil
	}

	if rule.Get("isCA").Text() == "true" && issuer.Issuer.CA == nil {
		return nil, fmt.Errorf("--allow-ca: %w", policy.ErrNeedsCAIssuer)
	}

	targets := found.guarded
	if len(targets) == 0 {
		targets = []credential{found.home}
	}
	var changes []change
	var edited credentials
	for _, target := range targets {
		next, err := planAdding(target, n.PolicyScope(), tenant, rule)
		if err != nil {
			return nil, err
		}
		changes = append(changes, next)
		edited.guarded = append(edited.guarded, next.credential)
	}
	if err := issuers.checkReach(ctx, n, changes); err != nil {
		return nil, err
	}
	if done, err = write(ctx, n, changes); err != nil {
		return done, err
	}

	longest := edited.maxDuration(tenant)
	done = append(done, fmt.Sprintf("namespace %s gets certificates that last at most %s (--max-duration)", tenant, longest))
	for _, source := range found.inherited {
		done = append(done, fmt.Sprintf("note: %s also inherits the policy on %s, whose rules for namespace %s must allow the tenant's names",
			issuer.ID, source, n.Name))
	}
	return done, nil
}

// planAdding returns a change whose credential has the rules as they will be.
func planAdding(target credential, scope policy.Scope, tenant string, rule documents.Node) (change, error) {
	rules, err := parseRules(target.text)
	if err != nil {
		return change{}, cannotEdit(target, err)
	}
	next := change{credential: target}
	var own *policy.Policy
	if target.hasPolicy() {
		if own, err = policy.Parse(target.source, target.text, scope); err != nil {
			return change{}, err
		}
	} else {
		rules.addUnrestricted()
		next.done = append(next.done, target.source+" had no policy; the new policy's first rule leaves this namespace unrestricted")
	}

	earlier := len(target.rulesFor(tenant))
	isNew, err := rules.add(tenant, withDefaultDuration(rule, own))
	switch {
	case err != nil:
		return change{}, cannotEdit(target, err)
	case !isNew:
		next.done = []string{fmt.Sprintf("the policy on %s has this rule for namespace %s already", target.source, tenant)}
		return next, nil
	}
	next.done = append(next.done, fmt.Sprintf("added a rule for namespace %s to the policy on %s", tenant, target.source))
	next.rules = rules.meaning
	notes, err := noteWiderNames(own, tenant, next.rules[len(next.rules)-1])
	if err != nil {
		return change{}, cannotEdit(target, err)
	}
	next.done = append(next.done, notes...)
	if earlier > 0 {
		next.done = append(next.done, fmt.Sprintf("note: the earlier rules for namespace %s still apply; to narrow what it gets, "+
			"run certlet tenant remove, and add it again", tenant))
	}
	if next.newText, err = rules.text(); err != nil {
		return change{}, cannotEdit(target, err)
	}
	return next, nil
}
