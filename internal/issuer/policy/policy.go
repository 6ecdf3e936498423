// Package policy judges a certificate, before it is signed, by the rules in certlet.io/policy.
//
// This file reads the rules. admit.go fits a request to a rule, using the patterns in pattern.go. constraints.go turns a rule into
// the name constraints of an intermediate CA. The package makes no API or network calls.
package policy

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/lru"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/pkg/controllers"
)

// Reasons of the Problems with which a policy refuses.
const (
	Denied  = "PolicyDenied"
	Invalid = "InvalidPolicy"
	// NotListed is for a tenant that has no rule at all.
	NotListed = "NamespaceNotListed"
)

// Refused reports whether err is a Problem with which a policy refuses.
func Refused(err error) bool {
	problem := controllers.AsProblem(err)
	return problem != nil && IsRefusal(problem.Reason)
}

// IsRefusal reports whether a reason is Denied, Invalid or NotListed.
func IsRefusal(reason string) bool {
	return slices.Contains([]string{Denied, Invalid, NotListed}, reason)
}

// Scope has the values of a policy's placeholders, {namespace} and {clusterDomain}.
type Scope struct{ Namespace, ClusterDomain string }

// Policy is the rules on one credential, as they apply to one namespace.
type Policy struct {
	// Source is the credential, such as Secret/corp.
	Source string
	scope  Scope
	rules  []rule
	// written is the rules as the user wrote them. For compiles them for each tenant, and caches the results in tenants.
	written []spec.PolicyRule
	tenants *lru.Cache
}

type rule struct {
	// otherNamespaces means that the rule does not apply to the namespace for which the Policy was compiled.
	otherNamespaces bool
	unrestricted    bool
	dnsNames        []parts
	networks        []*net.IPNet
	uris            []uriPattern
	emails          []emailPattern
	// shortNamesIn is the namespace whose Services may have their short names, or "".
	shortNamesIn string
	// subject holds the patterns for each attribute, under the attribute's short name, such as CN.
	subject     map[string][]*regexp.Regexp
	keyUsage    x509.KeyUsage
	extKeyUsage []x509.ExtKeyUsage
	maxDuration time.Duration
	isCA        bool
	// forTenant means that the rule was compiled for another namespace.
	forTenant bool
}

// Lifts reports whether the text of certlet.io/policy is "none", which ends the policy that a credential had.
func Lifts(text string) bool {
	return strings.EqualFold(strings.Trim(text, " \t\r\n\"'\ufeff"), "none")
}

// Read returns the policy among a credential's annotations, or nil if there is none.
func Read(source string, annotations map[string]string, scope Scope) (*Policy, error) {
	// A typo in the annotation's key must not switch the policy off.
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if key != names.PolicyAnnotation && diag.IsTypo(strings.ToLower(key), names.PolicyAnnotation) {
			return nil, controllers.Problemf(Invalid, "%s has the annotation %s, so nothing is signed with it; rename that to %s, or remove it",
				source, key, names.PolicyAnnotation)
		}
	}

	text, found := annotations[names.PolicyAnnotation]
	if !found {
		return nil, nil
	}
	return Parse(source, text, scope)
}

// Parse returns the policy in the text of an annotation, or nil if the text Lifts the policy.
func Parse(source, text string, scope Scope) (*Policy, error) {
	if Lifts(text) {
		return nil, nil
	}
	written, err := spec.ParsePolicy(text)
	if err != nil {
		return nil, unreadable(source, err)
	}
	rules, err := compileAll(written, scope, false)
	if err != nil {
		return nil, unreadable(source, err)
	}
	return &Policy{Source: source, scope: scope, rules: rules, written: written, tenants: lru.New(rememberedTenants)}, nil
}

// Restricts reports whether the policy limits its namespace at all. A policy with an unrestricted rule limits only tenants.
func (p *Policy) Restricts() bool {
	return !slices.ContainsFunc(p.rules, func(r rule) bool { return r.unrestricted })
}

func unreadable(source string, err error) error {
	return controllers.Problemf(Invalid, "the annotation %s of %s cannot be read, so nothing is signed with it until you correct that: %v",
		names.PolicyAnnotation, source, err)
}

func compileAll(written []spec.PolicyRule, scope Scope, tenant bool) ([]rule, error) {
	placeholders := strings.NewReplacer("{namespace}", scope.Namespace, "{clusterDomain}", scope.ClusterDomain)
	rules := make([]rule, len(written))
	for i := range written {
		c := &compiler{namespace: scope.Namespace, placeholders: placeholders}
		listed := Lists(written[i], scope.Namespace)

		// For the credential's namespace every rule is compiled, even a rule for tenants, so that any mistake is reported.
		if listed || !tenant {
			rules[i] = c.compile(&written[i])
		}
		if c.err != nil {
			return nil, fmt.Errorf("[%d].%w", i, c.err)
		}
		if tenant {
			rules[i].forTenant = true
			rules[i].maxDuration = cmp.Or(rules[i].maxDuration, TenantDuration)
		}

		// A rule without namespaces applies to the credential's namespace, and never to a tenant.
		appliesByDefault := !tenant && written[i].Namespaces == nil
		rules[i].otherNamespaces = !listed && !appliesByDefault
	}
	return rules, nil
}

func (c *compiler) compile(written *spec.PolicyRule) rule {
	r := rule{
		dnsNames: patterns(c, "dnsNames", written.DNSNames, hostPattern),
		uris:     patterns(c, "uris", written.URIs, parseURIPattern),
		emails:   patterns(c, "emailAddresses", written.EmailAddresses, parseEmailPattern),
		subject: map[string][]*regexp.Regexp{
			"CN": patterns(c, "commonNames", written.CommonNames, textPattern),
			"O":  patterns(c, "organizations", written.Organizations, textPattern),
			"OU": patterns(c, "organizationalUnits", written.OrganizationalUnits, textPattern),
			"C":  patterns(c, "countries", written.Countries, textPattern),
			"ST": patterns(c, "provinces", written.Provinces, textPattern),
			"L":  patterns(c, "localities", written.Localities, textPattern),
		},
		networks:     written.Networks(),
		isCA:         written.IsCA,
		unrestricted: written.Unrestricted,
	}
	r.keyUsage, r.extKeyUsage = written.KeyUsages()
	if written.ServiceShortNames {
		r.shortNamesIn = c.namespace
	}
	if written.MaxDuration != nil {
		r.maxDuration = time.Duration(*written.MaxDuration)
	}
	return r
}

// compiler compiles one rule for a namespace, and keeps the first error that it meets.
type compiler struct {
	namespace    string
	placeholders *strings.Replacer
	err          error
}

func patterns[T any](c *compiler, field string, texts []string, parse func(string) (T, error)) (all []T) {
	for i, text := range texts {
		pattern, err := parse(c.placeholders.Replace(text))
		if err != nil {
			c.err = cmp.Or(c.err, fmt.Errorf("%s[%d]: %.80q %w", field, i, text, err))
			continue
		}
		all = append(all, pattern)
	}
	return all
}

func matchesText(patterns []*regexp.Regexp, text string) bool {
	return slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(text) })
}
