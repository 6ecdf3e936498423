package tenant

import (
	"slices"
	"strings"
	"testing"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/issuer/policy"
)

func withRule(t *testing.T, text, tenant, commonName string) string {
	t.Helper()
	fields := documents.Mapping()
	fields.Set("commonNames", documents.TextList(commonName))
	scope := policy.Scope{Namespace: "pki", ClusterDomain: "cluster.local"}
	next, err := planAdding(credential{source: "Secret/corp", text: text}, scope, tenant, fields)
	if err != nil {
		t.Fatal(err)
	}
	return next.newText
}

func parse(t *testing.T, text string) []spec.PolicyRule {
	t.Helper()
	rules, err := spec.ParsePolicy(text)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return rules
}

func TestAddingAndRemovingKeepOtherRulesAndComments(t *testing.T) {
	const commented = "# one\n\n# two\n- dnsNames: ['*.a.test'] # three\n  # four\n  maxDuration: 30d\n\n" +
		"# five\n- namespaces:\n  - bank # six\n  dnsNames: [b.test]\n# seven\n"
	for name, text := range map[string]string{
		"comments everywhere": commented,
		"CRLF and a BOM":      "\ufeff" + strings.ReplaceAll(commented, "\n", "\r\n"),
		"indented":            "\n  - dnsNames: [a.test] # one\n  # two",
		"in brackets":         "# one\n[{dnsNames: [a.test]}] # two\n# three",
		"JSON":                `[{"ipRanges": ["10.0.0.0\/8"]}]`,
		"no rules":            "[] # one",
		"anchors":             "- dnsNames: &own [a.test] # one\n- {namespaces: [bank], dnsNames: *own}",
	} {
		t.Run(name, func(t *testing.T) {
			added := withRule(t, text, "shop", "app")
			removed, err := without(added, "shop")
			if err != nil {
				t.Fatal(err)
			}
			if count := len(parse(t, text)); len(parse(t, added)) != count+1 || len(parse(t, removed)) != count {
				t.Errorf("after adding:\n%s\nafter removing:\n%s", added, removed)
			}
			for _, comment := range []string{"# one", "# two", "# three", "# four", "# five", "# six", "# seven"} {
				if want := strings.Count(text, comment); strings.Count(added, comment) != want || strings.Count(removed, comment) != want {
					t.Errorf("%q is lost or repeated. After adding:\n%s\nafter removing:\n%s", comment, added, removed)
				}
			}
			if again := withRule(t, added, "shop", "app"); again != "" {
				t.Errorf("the same rule is added again:\n%s", again)
			}
		})
	}
}

func TestWhatAUserTypesStaysText(t *testing.T) {
	for _, tenant := range []string{"null", "no", "007", "1e3"} {
		for _, name := range []string{"a\n- unrestricted: true", `x"], isCA: true, y: ["`, "it's # fine", "*alias", "$masked-7b7b617d7d$"} {
			rules := parse(t, withRule(t, "[]", tenant, name))
			if len(rules) != 1 || !slices.Equal(rules[0].Namespaces, []string{tenant}) || !slices.Equal(rules[0].CommonNames, []string{name}) {
				t.Errorf("%q and %q have become %+v", tenant, name, rules)
			}
		}
	}
}

func TestOnlyAFirstPolicyLeavesItsNamespaceUnrestricted(t *testing.T) {
	if rules := parse(t, withRule(t, "", "shop", "app")); len(rules) != 2 || !rules[0].Unrestricted {
		t.Errorf("the first policy is %+v", rules)
	}
	if rules := parse(t, withRule(t, "[]", "shop", "app")); len(rules) != 1 || rules[0].Unrestricted {
		t.Errorf("a policy that refused all has become %+v", rules)
	}
}

func TestRemoving(t *testing.T) {
	for text, want := range map[string]string{
		"- Namespaces: [bank, shop]\n  dnsNames: [a.test]":                    "- Namespaces: [bank]\n  dnsNames: [a.test]\n",
		"[{namespaces: [shop]}, {namespaces: [shop], isCA: true}]":            "[]\n",
		"# all tenants\n- namespaces: [shop]\n- namespaces: [bank]":           "# all tenants\n- namespaces: [bank]\n",
		"[{namespaces: [shop]}, {namespaces: ['sh*']}]":                       "rule [1] lists namespace shop by a pattern",
		"[{namespaces: [shop], dnsNames: &names [a.test]}, dnsNames: *names]": "would not be valid",
		"[{namespaces: &both [shop, bank]}, {commonNames: *both}]":            "would change other rules too",
	} {
		got, err := without(text, "shop")
		if got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s\ngot  %q, %v\nwant %q", text, got, err, want)
		}
	}
}
