package certmanager

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
)

// Renamed maps cert-manager's annotations to the certlet annotations that mean the same.
var Renamed = map[string]string{
	Issuer:                           names.IssuerAnnotation,
	ClusterIssuer:                    names.IssuerAnnotation,
	Group + "/inject-ca-from":        names.InjectFromAnnotation,
	Group + "/inject-ca-from-secret": names.InjectFromSecretAnnotation,
}

// Field is a field of a Certificate that an annotation sets.
type Field struct {
	Path string
	read func(string) (documents.Node, error)
}

// Fields maps annotations of Ingresses and Gateways to the fields that they set.
var Fields = map[string]Field{
	Group + "/common-name":                 {"commonName", text},
	Group + "/email-sans":                  {"emailAddresses", list},
	Group + "/subject-organizations":       {"subject.organizations", list},
	Group + "/subject-organizationalunits": {"subject.organizationalUnits", list},
	Group + "/subject-countries":           {"subject.countries", list},
	Group + "/subject-provinces":           {"subject.provinces", list},
	Group + "/subject-localities":          {"subject.localities", list},
	Group + "/subject-streetaddresses":     {"subject.streetAddresses", list},
	Group + "/subject-postalcodes":         {"subject.postalCodes", list},
	Group + "/subject-serialnumber":        {"subject.serialNumber", text},
	Group + "/duration":                    {"duration", text},
	Group + "/renew-before":                {"renewBefore", text},
	Group + "/renew-before-percentage":     {"renewBeforePercentage", value},
	Group + "/usages":                      {"usages", list},
	Group + "/private-key-algorithm":       {"privateKey.algorithm", text},
	Group + "/private-key-encoding":        {"privateKey.encoding", text},
	Group + "/private-key-size":            {"privateKey.size", value},
	Group + "/private-key-rotation-policy": {"privateKey.rotationPolicy", text},
	Group + "/secret-template":             {"secretTemplate", value},
}

// Idle maps each annotation that has no counterpart among certlet's, and changes nothing about a certificate, to an explanation.
// ReadParent honours those that adjust a solver.
var Idle = map[string]string{
	Group + "/issuer-kind":                 "every Issuer is in the namespace",
	IssuerGroup:                            "external issuers are not supported, so it can only be " + Group,
	Group + "/revision-history-limit":      "there are no CertificateRequests",
	Group + "/issue-temporary-certificate": "certlet writes a placeholder by itself when a solver edits an Ingress",
	EditInPlace:                            "give the Issuer a solver with this Ingress's name, and a selector",
	IngressClass:                           "give the Issuer a solver with this class, and a selector",
	IngressClassName:                       "give the Issuer a solver with this ingressClassName, and a selector",
}

// Refused maps each annotation that the daemon cannot honour to a workaround. certlet convert applies the workaround itself.
var Refused = map[string]string{
	Group + "/inject-apiserver-ca": "use " + names.InjectFromConfigMapAnnotation + " with kube-root-ca.crt",
}

// Annotations translates the annotations of an Ingress, Gateway or injection target from cert-manager's into certlet's. It also
// returns a note for each annotation that has no effect. If the object has both an annotation of cert-manager's and the certlet
// annotation that it is renamed to, certlet's wins.
func Annotations(given map[string]string) (translated map[string]string, notes []string, err error) {
	translated = map[string]string{}
	overrides := documents.Mapping()
	for _, key := range slices.Sorted(maps.Keys(given)) {
		field, isField := Fields[key]
		switch {
		case Renamed[key] != "":
			translated[Renamed[key]] = cmp.Or(given[Renamed[key]], given[key])
		case isField:
			if err := field.set(overrides, given[key]); err != nil {
				return nil, nil, fmt.Errorf("the annotation %s cannot be read: %w", key, err)
			}
		case key == IssuerGroup && given[key] != Group:
			return nil, nil, fmt.Errorf("the annotation %s names an external issuer; "+
				"have it sign an intermediate CA, and use that in a ca Issuer", key)
		case Refused[key] != "":
			return nil, nil, fmt.Errorf("the annotation %s is not supported; %s", key, Refused[key])
		case Idle[key] != "":
			notes = append(notes, fmt.Sprintf("the annotation %s has no effect: %s", key, Idle[key]))
		default:
			translated[key] = given[key]
		}
	}

	if len(overrides.Content) == 0 {
		return translated, notes, nil
	}
	if given[names.CertificateSpecAnnotation] != "" {
		return nil, nil, fmt.Errorf("it has both %s and cert-manager's annotations for fields; put all of them in the first",
			names.CertificateSpecAnnotation)
	}
	var spec strings.Builder
	err = documents.Write(&spec, overrides)
	translated[names.CertificateSpecAnnotation] = spec.String()
	return translated, notes, err
}

func (f Field) set(spec documents.Node, given string) error {
	node, err := f.read(strings.TrimSpace(given))
	if err != nil {
		return err
	}
	spec.SetPath(f.Path, node)
	return nil
}

func text(given string) (documents.Node, error) { return documents.Text(given), nil }

func list(given string) (documents.Node, error) {
	items, err := csv.NewReader(strings.NewReader(given)).Read()
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return documents.TextList(items...), err
}

// value reads an annotation that holds a number or JSON.
func value(given string) (documents.Node, error) {
	onlyVariables := given != "" && documents.ReplaceVariables(given, "") == ""
	if onlyVariables {
		// Leave the variable unquoted, so that YAML reads a number once the templating tool has substituted it.
		return documents.Node{Node: &yaml.Node{Kind: yaml.ScalarNode, Value: documents.Mask(given)}}, nil
	}

	invalid := errors.New("it is neither a number nor JSON")
	if !json.Valid([]byte(given)) {
		return documents.Node{}, invalid
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(given), &document); err != nil {
		return documents.Node{}, invalid
	}
	return documents.Node{Node: document.Content[0]}, nil
}
