package tenant

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/issuer/policy"
)

// rules is a policy that is being edited. Each edit is made twice: to the YAML, which keeps the comments, and to what the YAML
// should mean. The two are compared at the end, since an anchor can carry an edit into another rule.
type rules struct {
	document, list *yaml.Node
	meaning        []spec.PolicyRule
}

// parseRules takes "" for a policy with no rules.
func parseRules(text string) (*rules, error) {
	r := &rules{list: documents.List().Node}
	r.document = &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{r.list}}
	if text == "" {
		return r, nil
	}
	var err error
	if r.meaning, err = spec.ParsePolicy(text); err != nil {
		return nil, err
	}

	if json.Valid([]byte(text)) {
		// The YAML library lacks the escape that some JSON encoders write for a slash.
		text = strings.NewReplacer(`\\`, `\\`, `\/`, "/").Replace(text)
	}
	if err := yaml.Unmarshal([]byte(strings.ReplaceAll(text, "\r\n", "\n")), r.document); err != nil {
		return nil, err
	}
	if len(r.document.Content) != 1 || r.document.Content[0] == r.list || r.document.Content[0].Kind != yaml.SequenceNode {
		return nil, errors.New("it holds no list of rules")
	}

	// A list in brackets becomes one with a rule on each line, which has no place for a comment on the whole list.
	r.list = r.document.Content[0]
	r.list.Style = 0
	r.document.HeadComment = joinComments(r.document.HeadComment, r.list.HeadComment, r.list.LineComment)
	r.document.FootComment = joinComments(r.list.FootComment, r.document.FootComment)
	r.list.HeadComment, r.list.LineComment, r.list.FootComment = "", "", ""
	return r, nil
}

func joinComments(comments ...string) string {
	return strings.Join(slices.DeleteFunc(comments, func(comment string) bool { return comment == "" }), "\n")
}

// addUnrestricted adds the rule that leaves the Issuer's own namespace as it was without a policy.
func (r *rules) addUnrestricted() {
	rule := documents.Mapping()
	rule.Set("unrestricted", documents.Node{Node: &yaml.Node{
		Kind: yaml.ScalarNode, Value: "true", LineComment: "# this namespace gets what it would get with no policy",
	}})
	r.list.Content = append(r.list.Content, rule.Node)
	r.meaning = append(r.meaning, spec.PolicyRule{Unrestricted: true})
}

// add appends a rule with these fields for a tenant, unless the policy has that very rule.
func (r *rules) add(tenant string, fields documents.Node) (isNew bool, _ error) {
	namespaces := documents.TextList(tenant)
	namespaces.Style = yaml.FlowStyle
	rule := documents.Mapping()
	rule.Set("namespaces", namespaces)
	rule.Content = append(rule.Content, fields.Content...)

	_, parsed, err := encode(documents.List(rule).Node)
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(r.meaning, func(other spec.PolicyRule) bool { return reflect.DeepEqual(other, parsed[0]) }) {
		return false, nil
	}
	r.list.Content = append(r.list.Content, rule.Node)
	r.meaning = append(r.meaning, parsed[0])
	return true, nil
}

// remove takes a tenant's name out of each rule, and deletes the rules that list no one else.
func (r *rules) remove(tenant string) error {
	for i := len(r.meaning) - 1; i >= 0; i-- {
		rule := &r.meaning[i]
		if !policy.Lists(*rule, tenant) {
			continue
		}
		rule.Namespaces = slices.DeleteFunc(rule.Namespaces, func(name string) bool { return name == tenant })
		switch {
		case policy.Lists(*rule, tenant):
			return fmt.Errorf("rule [%d] lists namespace %s by a pattern, which other namespaces may need", i, tenant)
		case len(rule.Namespaces) == 0:
			r.deleteRule(i)
		default:
			unlist(r.list.Content[i], tenant)
		}
	}
	return nil
}

func unlist(rule *yaml.Node, tenant string) {
	for key, value := range (documents.Node{Node: rule}).Fields() {
		if strings.EqualFold(key, "namespaces") {
			value.Content = slices.DeleteFunc(value.Content, func(name *yaml.Node) bool { return strings.TrimSpace(name.Value) == tenant })
		}
	}
}

// deleteRule keeps the comments above and below the rule, since they may be about its neighbours.
func (r *rules) deleteRule(i int) {
	around := joinComments(r.list.Content[i].HeadComment, commentsBelow(r.list.Content[i]))
	r.list.Content = slices.Delete(r.list.Content, i, i+1)
	r.meaning = slices.Delete(r.meaning, i, i+1)
	if i < len(r.list.Content) {
		r.list.Content[i].HeadComment = joinComments(around, r.list.Content[i].HeadComment)
	} else {
		r.document.FootComment = joinComments(around, r.document.FootComment)
	}
}

func commentsBelow(node *yaml.Node) (comments string) {
	for _, child := range node.Content {
		comments = joinComments(comments, commentsBelow(child))
	}
	return joinComments(comments, node.FootComment)
}

// text returns the edited policy.
func (r *rules) text() (string, error) {
	text, parsed, err := encode(r.document)
	if err != nil {
		return "", fmt.Errorf("the edited policy would not be valid: %w", err)
	}
	if !slices.EqualFunc(parsed, r.meaning, func(a, b spec.PolicyRule) bool { return reflect.DeepEqual(a, b) }) {
		return "", errors.New("its rules share YAML anchors, so the edit would change other rules too")
	}
	return text, nil
}

// encode returns a policy's text, and what the daemon reads in it. It does not use documents.Write, which fills in masked variables.
func encode(node *yaml.Node) (string, []spec.PolicyRule, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(node); err != nil {
		return "", nil, err
	}
	if err := encoder.Close(); err != nil {
		return "", nil, err
	}
	parsed, err := spec.ParsePolicy(text.String())
	return text.String(), parsed, err
}
