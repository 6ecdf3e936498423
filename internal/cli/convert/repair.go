package convert

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/cli/validate"
)

// maxRepairs bounds how often one spec is parsed.
const maxRepairs = 50

var (
	// dispensable are the fields that cert-manager does not check, and in which a value that certlet refuses was of no use.
	dispensable = regexp.MustCompile(`^(dnsNames|uris|\w+\.(crlDistributionPoints|ocspServers|issuingCertificateURLs))\[\d+\]$|` +
		`^(keystores\.jks\.alias|acme\.email)$|\.dns01\.(cloudflare\.email|route53\.region)$|^vault\.auth\.aws\.region$`)
	// metadataKey matches the path of a label or annotation that certlet is asked to set.
	metadataKey = regexp.MustCompile(`(^secretTemplate|\.ingressTemplate\.metadata|\.gatewayHTTPRoute)\.(?:labels|annotations)\.(.+)$`)
	subjectItem = regexp.MustCompile(`^subject\.\w+\[\d+\]$`)
	constraint  = regexp.MustCompile(`^nameConstraints\.\w+\.(dns|uri)Domains\[\d+\]$`)
)

// repair returns a spec as certlet takes it. What cert-manager lets pass and certlet would refuse is changed, with a note.
func repair(id objects.ID, given documents.Node) (text string, notes []string, _ error) {
	node := given.Clone()
	notes = tidy(node)
	var first error
	for repairs := 0; ; repairs++ {
		text, dropped, err := certmanager.Spec(node)
		if err == nil {
			_, err = validate.Spec(id, text)
		}
		if err == nil {
			for _, field := range dropped {
				notes = append(notes, field+" is left out, since an Issuer or Certificate of certlet's has no such setting")
			}
			return text, notes, nil
		}
		if repairs == maxRepairs || !removeDispensable(node, err) {
			if first != nil {
				err = fmt.Errorf("%w. Without it, %w", first, err)
			}
			return "", nil, err
		}
		notes, first = append(notes, fmt.Sprintf("a value is left out: %v", err)), cmp.Or(first, err)
	}
}

// removeDispensable removes the value that err is about, and reports whether the spec can do without it.
func removeDispensable(node documents.Node, err error) bool {
	field, ok := errors.AsType[*spec.FieldError](err)
	if !ok {
		return false
	}
	for path, value := range node.Walk() {
		if path == field.Path && value.Kind == yaml.ScalarNode &&
			(dispensable.MatchString(path) || path == "renewBeforePercentage" && value.ShortTag() == "!!int") {
			node.Remove(value)
			return true
		}
	}
	return false
}

// tidy makes the repairs for which no error points at one value.
func tidy(node documents.Node) (notes []string) {
	remove := func(path string, value documents.Node, why string) {
		if len(notes) < maxRepairs {
			node.Remove(value)
			notes = append(notes, fmt.Sprintf("%.200s is left out, since %s", path, why))
		}
	}
	for path, value := range node.Walk() {
		switch key := metadataKey.FindStringSubmatch(path); {
		case key != nil && key[2] == certmanager.Group+"/allow-direct-injection":
			remove(path, value, "certlet needs no such permission")
		case key != nil && (strings.HasPrefix(key[2], names.Prefix) || strings.HasPrefix(key[2], names.CertManagerPrefix)):
			remove(path, value, "it is certlet's or cert-manager's to set")
		case key != nil && strings.Contains(key[1], "ingressTemplate") && strings.Contains(strings.ToLower(key[2]), "snippet"):
			remove(path, value, "it would let whoever writes a ConfigMap configure the ingress controller")
		case strings.HasSuffix(path, ".http01.ingress") && value.Get("name").Text() != "" && value.Get("ingressTemplate").Node != nil:
			remove(path+".ingressTemplate", value.Get("ingressTemplate"), "it is not applied to an existing Ingress")
		case subjectItem.MatchString(path) && value.Kind == yaml.ScalarNode && strings.TrimSpace(value.Text()) == "":
			remove(path, value, "it is empty")
		case strings.HasSuffix(path, "].timezone") && value.Text() == "Local":
			remove(path, value, "a pod's local time is UTC, which is the default")
		case constraint.MatchString(path) && strings.HasPrefix(value.Text(), "*."):
			value.Value = strings.TrimPrefix(value.Value, "*")
			notes = append(notes, fmt.Sprintf("%s is now %.80q, which is how a constraint says the names below a domain", path, value.Value))
		}
	}
	return notes
}
