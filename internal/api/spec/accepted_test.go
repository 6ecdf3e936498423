package spec

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/certlet/certlet/internal/pki"
)

func TestWhatCertManagerAcceptsIsIssuedAndThenKept(t *testing.T) {
	const name, window = "dnsNames: [a.test], ", "dnsNames: [a.test], renewal: {windows: [{windowDuration: "
	for fields, warning := range map[string]string{
		name + "isCA: true":                                "gets CN=a.test",
		"ipAddresses: [192.0.2.1], isCA: true":             "gets CN=tls",
		name + "subject: {countries: [Germany]}":           `subject.countries[0]: "Germany" is not a two-letter`,
		name + "subject: {countries: [Österreich]}":        "two-letter",
		name + "usages: [cert sign, server auth]":          "only for a CA",
		name + "privateKey: {size: 2052}":                  "an RSA key of 2052 bits",
		name + "privateKey: {algorithm: Ed25519, size: 1}": "has no effect",
		"dnsNames: [a.test, 127.0.0.1, '::1']":             `dnsNames[1]: "127.0.0.1" is an IP address`,
		"dnsNames: ['*.*.svc', 'DB-*.test', a..test]":      "not a name that most clients match",
		"dnsNames: [" + strings.Repeat("a", 64) + ".test]": "63 bytes",
		window + "1s, cron: '0 2 * * *'}]}":                "taken as 1m",

		window + "1h, cron: '@daily'}]}":                          "",
		window + "1h, cron: '@every 12h'}]}":                      "",
		window + "1h, cron: 'CRON_TZ=Europe/Berlin 0 2 * * *'}]}": "",
		name + "duration: 2562047h":                               "",
		"literalSubject: CN=a, subject: {}":                       "",

		"commonName: a, isCA: true, nameConstraints: {excluded: {dnsDomains: ['']}}":               "",
		name + "keystores: {jks: {create: true, password: secret, passwordSecretRef: {name: ''}}}": "",
	} {
		c, err := ParseCertificate("{secretName: tls, " + fields + "}")
		if err != nil {
			t.Errorf("%s: %v", fields, err)
			continue
		}
		if got := strings.Join(c.Unwise(), "\n"); !strings.Contains(got, warning) || warning == "" && got != "" {
			t.Errorf("%s: warns %q, want %q", fields, got, warning)
		}
		if c.request.Key.Size == minRSASize {
			c.request.Key = pki.P256
		}
		now := time.Now()
		pair := must(c.Request().SelfSign(must(c.request.Key.Generate()), pki.URLs{}, now))
		if field, due := c.Request().Differs(pair.Cert, time.Time{}), c.Schedule().Time(pair.Cert); field != "" || !due.After(now) {
			t.Errorf("%s: would be reissued over %q, or at %v", fields, field, due)
		}
	}
}

func TestACAWithoutASubjectIsTakenOver(t *testing.T) {
	request := must(ParseCertificate("{secretName: a, dnsNames: [a.test], isCA: true, privateKey: {algorithm: ECDSA}}")).Request()
	theirs := *request
	theirs.Subject = nil
	ca := testCA()
	issued := must((&pki.CA{Key: ca.Key, Cert: ca.Cert, Roots: []*x509.Certificate{ca.Cert}, End: ca.Cert.NotAfter}).
		Issue(&theirs, must(pki.P256.Generate()).Public(), pki.URLs{}, ca.Cert.NotBefore.Add(time.Minute)))
	if field := request.Differs(issued.Cert, ca.Cert.NotAfter); field != "" || len(issued.Cert.Subject.Names) > 0 {
		t.Errorf("%q differs in %q", issued.Cert.Subject, field)
	}
}

func TestCronWords(t *testing.T) {
	from := time.Date(2030, 1, 1, 5, 0, 0, 0, time.UTC)
	for text, hours := range map[string]time.Duration{"@daily": 19, "@every 6h": 1, "TZ=Asia/Tokyo 0 0 * * *": 10} {
		if got := must(starts(text, time.UTC))(from); !got.Equal(from.Add(hours * time.Hour)) {
			t.Errorf("%s: opens at %v", text, got)
		}
	}
	for _, text := range []string{"", "TZ=UTC", "CRON_TZ=", "@often", "* * * *"} {
		if _, err := starts(text, time.UTC); err == nil {
			t.Errorf("%q is taken", text)
		}
	}
}

func TestTheDaemonSaysThatAVariableWasNeverSubstituted(t *testing.T) {
	for _, variable := range []string{
		"${DOMAIN}", "${domain:=a.test}", "$DOMAIN", "$(DOMAIN)", "{{ .Values.domain }}", "((domain))", "#{Domain}",
		"<your domain>", "<path:secret/data/dns#domain>", "%DOMAIN%", "@DOMAIN@",
	} {
		for _, text := range []string{"dnsNames: [a, 'app." + variable + "']", "dnsNames:\n- a\n- app." + variable} {
			parsed, err := ParseCertificate("secretName: a\n" + text)
			wantError(t, text, err, "dnsNames[1]: the variable "+variable+" was never substituted")
			if draft, err := Draft(parsed, err); err != nil || draft.Request().DNSNames[1] != "app.variable" {
				t.Errorf("%s: the draft is %+v, %v", text, draft, err)
			}
		}
	}
	for text, want := range map[string]string{
		"dnsNames: [app.${DOMAIN}]":                          "dnsNames[0]: the variable ${DOMAIN}",
		"dnsNames:\n- {{ include \"name\" . }}.svc":          `the variable {{ include "name" . }}`,
		"dnsNames: ${NAMES}":                                 "dnsNames: the variable",
		"commonName: ${A}\nduration: ${B}":                   "duration: the variable ${B}",
		"commonName: a\nprivateKey: {size: $BITS}":           "privateKey.size: the variable",
		"commonName: a\nprivateKey: {algorithm: $ALG}":       "privateKey.algorithm: the variable",
		"ipAddresses: [10.0.$N.1]":                           "ipAddresses[0]: the variable",
		"commonName: a\nsecretTemplate: {labels: {a: $B}}":   "secretTemplate.labels.a: the variable",
		"dnsNames: [$A]\nusages: [serverAuth]":               `did you mean "server auth"`,
		"dnsName: $A":                                        "did you mean dnsNames?",
		"dnsNames: a.$B":                                     "must be a list",
		"keystores: {jks: {create: true, password: $ecret}}": "names nothing",
	} {
		_, err := ParseCertificate("secretName: a\n" + text)
		wantError(t, text, err, want)
	}
	c := must(ParseCertificate("{secretName: a, commonName: '${NAME}'}"))
	if got := c.VariableWarning(); !strings.Contains(got, "${NAME} was never substituted") {
		t.Errorf("got %q", got)
	}
}
