package app

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
)

type example struct {
	from string
	kind objects.Kind
	spec string
}

// rarerFields are specs with the fields of fixed choices that the manual leaves out.
var rarerFields = []example{
	{"rarerFields", objects.Certificate, `{secretName: a, commonName: a, issuerRef: {name: a}, fallbackIssuerRef: {name: b}, privateKey: {},
renewal: {}, additionalOutputFormats: [type: DER], keystores: {pkcs12: {create: true, password: a}}}`},
	{"rarerFields", objects.Issuer, `acme: {server: "https://ca.example", privateKeySecretRef: {name: a},
  externalAccountBinding: {keyID: a, keySecretRef: {name: a, key: a}}, solvers: [dns01: {rfc2136: {nameserver: ns.example}}]}`},
	{"rarerFields", objects.Bundle, "{sources: [issuer: a], target: {secret: {name: a}, additionalFormats: {pkcs12: {key: a}}}}"},
	{"rarerFields", objects.Kubeconfig, "{secretName: a, roles: [view], clientCertificate: {username: a, issuerRef: {name: a}}}"},
}

// examples returns those, and the specs of the manual.
func examples(t *testing.T) []example {
	all := slices.Clone(rarerFields)
	block := regexp.MustCompile("(?ms)^ *```yaml\n(.*?)^ *```|<<'?END'?\n(.*?)^END\n")
	eachFile(t, ".md", func(path, text string) {
		for _, match := range block.FindAllStringSubmatch(text, -1) {
			text := match[1] + match[2]
			if strings.HasPrefix(text, "- dns01:") {
				all = append(all, example{path, objects.Issuer,
					"acme:\n server: https://ca.example\n privateKeySecretRef: {name: a}\n solvers:\n " + strings.ReplaceAll(text, "\n", "\n ")})
			}
			if file, ok := strings.CutPrefix(text, "# yaml-language-server: $schema="); ok {
				kind, _, _ := strings.Cut(file, ".")
				all = append(all, example{path, objects.ParseKind(kind), text})
			}
			// What is not a manifest holds no spec.
			found, _ := documents.Read(strings.NewReader(text))
			for _, obj := range found {
				if kind := obj.Get("metadata", "labels", names.KindLabel).Text(); kind != "" {
					all = append(all, example{path, objects.ParseKind(kind), obj.Get("data", names.SpecKey).Text()})
				}
			}
		}
	}, "README.md", "docs")
	if len(all) == len(rarerFields) {
		t.Fatal("the manual has no examples")
	}
	return all
}

// printedSchema returns what certlet schema prints.
func printedSchema(t *testing.T, kind objects.Kind) *jsonschema.Resolved {
	t.Helper()
	var printed jsonschema.Schema
	if err := json.Unmarshal([]byte(output(t, "schema", string(kind))), &printed); err != nil {
		t.Fatal(err)
	}
	resolved, err := printed.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	return resolved
}

func decoded(t *testing.T, spec string) (fields map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(spec), &fields); err != nil {
		t.Fatal(err)
	}
	return fields
}

func TestTheSchemaAcceptsTheManualsExamples(t *testing.T) {
	for _, e := range examples(t) {
		if err := printedSchema(t, e.kind).Validate(decoded(t, e.spec)); err != nil {
			t.Errorf("%s: %v\n%s", e.from, err, e.spec)
		}
	}
}

func TestTheSchemaRefusesMistakes(t *testing.T) {
	certificate := printedSchema(t, objects.Certificate)
	for spec, want := range map[string]string{
		"{secretName: a, dnsName: [a]}":                 "dnsName",
		"{secretName: a, privateKey: {encodings: RSA}}": "encodings",
		"{secretName: a, privateKey: {algorithm: DSA}}": "DSA",
		"{secretName: a, privateKey: {size: 1024}}":     "1024",
		"{secretName: a, usages: [server]}":             "server",
		"{secretName: a, dnsNames: a}":                  "array",
		"{secretName: a, duration: 3 months}":           "3 months",
		"{secretName: a, otherNames: [{oid: '1.2.3'}]}": "utf8Value",
		"{dnsNames: [a]}":                               "secretName",
	} {
		if err := certificate.Validate(decoded(t, spec)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want an error about %s", spec, err, want)
		}
	}
}

// A textVisitor is shown a field and its choices. try returns what the parser says to a text there.
type textVisitor func(path string, enum []any, try func(text string) string)

// eachText visits each field of text that value has or could have.
func eachText(s *jsonschema.Schema, value any, path string, parse func() string, visit textVisitor) {
	if items, ok := value.([]any); ok && s.Items != nil {
		for _, item := range items {
			eachText(s.Items, item, path, parse, visit)
		}
	}
	fields, ok := value.(map[string]any)
	if !ok {
		return
	}
	for name, field := range s.Properties {
		if field.Type != "string" {
			eachText(field, fields[name], path+"."+name, parse, visit)
			continue
		}
		visit(path+"."+name, field.Enum, func(text string) string {
			before := maps.Clone(fields)
			defer func() { clear(fields); maps.Copy(fields, before) }()
			fields[name] = text
			return parse()
		})
	}
}

// The parser lists a field's choices when it refuses a value.
func TestTheSchemasChoicesAreTheParsers(t *testing.T) {
	refusal := regexp.MustCompile(`"neither" is not one of (.*?)(?:\. Any permissions|;|$)`)
	compared := 0
	for _, e := range examples(t) {
		fields := decoded(t, e.spec)
		parse := func() string {
			text, _ := json.Marshal(fields)
			return fmt.Sprint(objects.FromConfigMap(&corev1.ConfigMap{Data: map[string]string{names.SpecKey: string(text)},
				ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{names.KindLabel: string(e.kind)}}}).Invalid)
		}
		eachText(printedSchema(t, e.kind).Schema(), fields, string(e.kind), parse, func(path string, enum []any, try func(string) string) {
			var choices []any
			if match := refusal.FindStringSubmatch(try("neither")); match != nil {
				compared++
				for choice := range strings.SplitSeq(match[1], ", ") {
					choices = append(choices, choice)
				}
			}
			if !slices.Equal(enum, choices) {
				t.Errorf("the parser's choices for %s are %v, and its comment's %v; end that with \"One of: a, b.\"", path, choices, enum)
			}
		})
	}
	if compared == 0 {
		t.Error("no field has choices")
	}

	var usages []string
	eachFile(t, "usages.go", func(_, text string) {
		for _, match := range regexp.MustCompile(`(?m)^\t"(.+)": +x509\.`).FindAllStringSubmatch(text, -1) {
			usages = append(usages, match[1])
		}
	}, "internal/api/spec")
	slices.Sort(usages)
	enum := printedSchema(t, objects.Certificate).Schema().Properties["usages"].Items.Enum
	if fmt.Sprintf("%q", enum) != fmt.Sprintf("%q", usages) {
		t.Errorf("the parser's usages are %q, and the comment's %q", usages, enum)
	}
}
