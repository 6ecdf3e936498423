package integration

import (
	"crypto/x509"
	"fmt"
	"slices"
	"testing"

	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

func TestWhatCertManagerAcceptsIsIssued(t *testing.T) {
	team := rig.Parallel(t)
	team.Run()
	manifests := `{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: sub}, spec: {ca: {secretName: unnamed}}}
---
{apiVersion: trust.cert-manager.io/v1alpha1, kind: Bundle, metadata: {name: roots},
  spec: {sources: [secret: {name: unnamed, key: ca.crt}], target: {secret: {key: ca.pem}, additionalFormats: {jks: {key: ca.jks}}}}}
`
	for name, fields := range map[string]string{
		"unnamed":  "issuerRef: {name: certlet-ca}, dnsNames: [ca.test], isCA: true, duration: 8760h",
		"country":  "issuerRef: {name: sub}, dnsNames: [a.test], subject: {countries: [Germany]}",
		"signing":  "issuerRef: {name: sub}, dnsNames: [a.test], usages: [cert sign, digital signature]",
		"daily":    "issuerRef: {name: sub}, dnsNames: [a.test], renewal: {windows: [{cron: '@daily', windowDuration: 1h}]}",
		"names":    "issuerRef: {name: sub}, dnsNames: [a.test, '*.*.svc', 127.0.0.1, 'a.test:443']",
		"variable": "issuerRef: {name: sub}, dnsNames: ['app.${DOMAIN}']",
	} {
		manifests += fmt.Sprintf("---\n{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: %s},\n"+
			"  spec: {secretName: %[1]s, privateKey: {algorithm: ECDSA}, %s}}\n", name, fields)
	}
	team.Shell("certlet convert " + team.File("theirs.yaml", []byte(manifests)) + " >ours.yaml\nkubectl apply -f ours.yaml")

	team.NotReady("variable.certificate", "dnsNames[0]: the variable ${DOMAIN} was never substituted")
	team.Ready("daily.certificate", "roots.bundle")
	for name, warning := range map[string]string{
		"unnamed": "CN=ca.test", "country": "two-letter", "signing": "only for a CA", "names": "is an IP address",
	} {
		team.Ready(name + ".certificate")
		team.Await(name+".certificate", "SpecWarning", warning)
	}
	country, signing, names := team.Pair("country"), team.Pair("signing").Leaf, team.Pair("names").Leaf
	team.Check(team.Verify(country, team.Roots()))
	if !slices.Equal(country.Leaf.Subject.Country, []string{"Germany"}) || country.Leaf.Issuer.CommonName != "ca.test" ||
		signing.IsCA || signing.KeyUsage&x509.KeyUsageCertSign == 0 ||
		!slices.Equal(names.DNSNames, []string{"a.test", "*.*.svc", "127.0.0.1"}) {
		t.Errorf("got %q by %q, usage %v, names %q", country.Leaf.Subject, country.Leaf.Issuer, signing.KeyUsage, names.DNSNames)
	}
	store := team.File("ca.jks", team.Secret("roots").Data["ca.jks"])
	team.Contains(team.Exec(programs.Keytool, "-list", "-storepass", "changeit", "-keystore", store), "JKS", "trustedCertEntry")
}
