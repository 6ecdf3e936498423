package spec

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"reflect"
	"strings"
)

const maxRules = 500

// PolicyRule is one item of the annotation certlet.io/policy. Package policy gives its patterns their meaning.
type PolicyRule struct {
	Namespaces []string `json:"namespaces,omitempty"`
	// Unrestricted gives the credential's own namespace all that it would get with no policy. It stands alone in its rule.
	Unrestricted bool `json:"unrestricted,omitempty"`

	DNSNames       []string `json:"dnsNames,omitempty"`
	IPRanges       []string `json:"ipRanges,omitempty"`
	URIs           []string `json:"uris,omitempty"`
	EmailAddresses []string `json:"emailAddresses,omitempty"`
	// ServiceShortNames allows web and web.<namespace> in a certificate that has web.<namespace>.svc.
	ServiceShortNames bool `json:"serviceShortNames,omitempty"`

	CommonNames         []string `json:"commonNames,omitempty"`
	Organizations       []string `json:"organizations,omitempty"`
	OrganizationalUnits []string `json:"organizationalUnits,omitempty"`
	Countries           []string `json:"countries,omitempty"`
	Provinces           []string `json:"provinces,omitempty"`
	Localities          []string `json:"localities,omitempty"`

	Usages      []string  `json:"usages,omitempty"`
	MaxDuration *Duration `json:"maxDuration,omitempty"`
	IsCA        bool      `json:"isCA,omitempty"`

	networks    []*net.IPNet
	keyUsage    x509.KeyUsage
	extKeyUsage []x509.ExtKeyUsage
}

// Networks are IPRanges, parsed.
func (r *PolicyRule) Networks() []*net.IPNet { return r.networks }

// KeyUsages are Usages, parsed.
func (r *PolicyRule) KeyUsages() (x509.KeyUsage, []x509.ExtKeyUsage) {
	return r.keyUsage, r.extKeyUsage
}

// ParsePolicy reads a list of rules.
func ParsePolicy(text string) (rules []PolicyRule, err error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("it is empty; write [] to allow nothing")
	}
	if err := decode(text, &rules); err != nil {
		return nil, err
	}
	if len(rules) > maxRules {
		return nil, fmt.Errorf("it has %d rules, and the limit is %d", len(rules), maxRules)
	}
	for i := range rules {
		if err := rules[i].check(index("", i)); err != nil {
			return nil, err
		}
	}
	return rules, nil
}

func (r *PolicyRule) check(path string) (err error) {
	if r.Unrestricted && !reflect.DeepEqual(*r, PolicyRule{Unrestricted: true}) {
		return fieldError(child(path, "unrestricted"), "is only for this namespace, and takes no other field; give it a rule of its own")
	}
	if r.MaxDuration != nil && *r.MaxDuration < Duration(minLifetime) {
		return fieldError(child(path, "maxDuration"), "must be at least 1h")
	}
	for i, name := range r.Namespaces {
		if strings.Contains(name, "{namespace}") {
			return fieldError(index(child(path, "namespaces"), i), "{namespace} is whoever asks, so here it would admit all; write the name")
		}
	}

	if r.networks, err = convertAll(child(path, "ipRanges"), r.IPRanges, ipRange); err != nil {
		return err
	}
	r.keyUsage, r.extKeyUsage, err = usages(child(path, "usages"), r.Usages)
	return err
}
