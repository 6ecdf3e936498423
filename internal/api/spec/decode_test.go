package spec

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// maxMessage is what an Event can hold.
const maxMessage = 1024

func wantError(t *testing.T, text string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > maxMessage {
		t.Errorf("%.100q: got error %.1100v, want a short one with %q", text, err, want)
	}
}

const plainSpec = `secretName: web-tls
dnsNames:
- web.example.com
duration: 48h
privateKey:
  algorithm: ECDSA
  encoding: PKCS8
usages: [server auth]
`

func specsAsSaved() map[string]string {
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(plainSpec) }
	return map[string]string{
		"CRLF":     replace("\n", "\r\n"),
		"BOM":      "\ufeff" + plainSpec,
		"UTF-16LE": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plainSpec)),
		"UTF-16BE": must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(plainSpec)),
		"letter case": replace("secretName", "SecretName", "dnsNames", "DNSNAMES", "web.example", "Web.Example",
			"48h", "2D", "ECDSA", "ecdsa", "PKCS8", "pkcs#8", "server auth", "Server Auth"),
		"stray spaces": replace("web-tls", `" web-tls "`, ".com", ".com\u00a0", "48h", "1d 24h", "server auth", "server  auth", "\n", " \t\n"),
		"indented":     "\n  " + replace("\n", "\n  "),
		"markers":      "# web\n---\n" + plainSpec + "---\n",
		"merge key":    replace("  algorithm: ECDSA", "  <<: {algorithm: ECDSA, encoding: PKCS1}"),
		"empty fields": plainSpec + "issuerRef:\nsubject: null\n",
		"JSON": "{\n\t\"secretName\": \"web-tls\", \"dnsNames\": [\"web.example.com\"], \"duration\": \"48h\",\n" +
			"\t\"privateKey\": {\"algorithm\": \"ECDSA\", \"encoding\": \"PKCS8\"}, \"usages\": [\"server auth\"]\n}",
	}
}

func TestSpecAsUsersSaveIt(t *testing.T) {
	want := must(ParseCertificate(plainSpec))
	for name, text := range specsAsSaved() {
		got, err := ParseCertificate(text)
		if err != nil || got.SecretName != want.SecretName || got.IssuerRef != want.IssuerRef || got.PrivateKey != want.PrivateKey ||
			!reflect.DeepEqual(got.Request(), want.Request()) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestMalformedSpecNamesTheMistake(t *testing.T) {
	for text, want := range map[string]string{
		" \n":                       "data.spec is missing",
		"# nothing":                 "secretName: is required",
		"[a]":                       "must be fields",
		"a: [":                      "not valid YAML",
		"dnsNames: [*.example.com]": "wildcard in quotes",
		"dnsNames:\n- *.a.example":  "wildcard in quotes",
		"a:\n\tb: 1":                "not tabs",
		"a:\u00a01\nb: 2":           "no-break spaces",
		"```yaml\na: 1\n```":        "backquotes",
		"a: 1\n---\nb: 2":           "several YAML documents",
		"dnsName: [a]":              "dnsName: is not a known field; did you mean dnsNames?",
		"privateKey: {algo: RSA}":   "privateKey.algo: is not a known field",
		"revisionHistoryLimit: 1":   "is not supported",
		"apiVersion: v1\nkind: X":   "whole manifest",
		"spec: {secretName: a}":     "whole manifest",
		"dnsNames: a":               "dnsNames: must be a list",
		"dnsNames: [{a: b}]":        "dnsNames[0]: must be a single value",
		"isCA: maybe":               "isCA: must be true or false",
		"privateKey: {size: 2.5}":   "privateKey.size: must be a whole number",
		"isCA: true\nisCA: true":    "line 2: isCA is given twice",
		"isCA: true\nisca: true":    "isCA: is given twice",
		plainSpec + "~: a":          "line 9: a field has no name",
		"secretName: {{ name }}":    "line 1: a field has no name",
	} {
		_, err := ParseCertificate(text)
		wantError(t, text, err, want)
	}
}

func TestLimits(t *testing.T) {
	long := strings.Repeat("x", 100<<10)
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 8))
	}
	list := func(n int) string { return "[" + strings.Repeat("a,", n) + "]" }
	for _, c := range []struct{ text, want string }{
		{strings.Repeat("#", maxSize), "limit of 256 KiB"},
		{"a: " + strings.Repeat("[", 100) + strings.Repeat("]", 100), "nested deeper"},
		{"a: " + strings.Repeat("[", 100000), "not valid YAML"},
		{"a: &a [*a]", "nested deeper"},
		{laughs, "limit of 20000 values"},
		{"subject: {organizations: [&a " + long + strings.Repeat(", *a", 200) + "]}", "anchors expand"},
		{strings.Repeat("a: 1\n", 9000), "given twice"},
		{"dnsNames: " + list(maxNames+1), "the limit is 250"},
		{"subject: {organizations: " + list(maxNames+1) + "}", "limit of 250 parts"},
		{"dnsNames: [" + strings.Repeat("é", 50000) + "]", "limit of 253 bytes"},
		{"dnsNames: [*" + long + "]", "unknown anchor"},
		{"? " + long + "\n: 1", "not a known field"},
		{"duration: " + long, "not a length of time"},
		{"secretTemplate: {labels: {a: " + long + "}}", "secretTemplate.labels"},
	} {
		_, err := ParseCertificate("secretName: a\n" + c.text)
		wantError(t, c.text, err, c.want)
	}
	if _, err := ParseCertificate("secretName: a\ndnsNames: " + list(maxNames)); err != nil {
		t.Error(err)
	}
}

func TestTextIsTakenAsTyped(t *testing.T) {
	c := must(ParseCertificate(`{secretName: a, subject: {countries: [NO], postalCodes: [01234], serialNumber: 1e3},
secretTemplate: {labels: {version: 1.10}}, keystores: {jks: {create: true, password: " pw "}}}`))
	got := []string{
		c.Subject.Countries[0], c.Subject.PostalCodes[0], c.Subject.SerialNumber,
		c.SecretTemplate.Labels["version"], string(c.Keystores.JKS.Password),
	}
	if want := []string{"NO", "01234", "1e3", "1.10", " pw "}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestJSONEscapes(t *testing.T) {
	c := must(ParseCertificate(`{"secretName": "a", "commonName": "\u00fc \ud83d\udd12 \/ \\/ \\ud83d\\udd12"}`))
	if want := "ü \U0001F512 / " + `\/ \ud83d\udd12`; c.CommonName != want {
		t.Errorf("got %q, want %q", c.CommonName, want)
	}
}

func TestOverrideLeavesOtherFields(t *testing.T) {
	got := Certificate{SecretName: "a", Usages: []string{"any"}, DNSNames: []string{"a"}, PrivateKey: PrivateKey{Algorithm: "ECDSA"}}
	want := Certificate{SecretName: "a", DNSNames: []string{"b"}, PrivateKey: PrivateKey{Algorithm: "ECDSA", Size: 384}}
	if err := got.Override("{usages: null, dnsNames: [b], privateKey: {size: 384}}"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
