package integration

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"

	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

func TestKeytoolOpensTheKeystores(t *testing.T) {
	team := rig.Parallel(t)
	certlet := team.Run()
	team.Put("java.certificate", leaf("java", "additionalOutputFormats: [type: DER, type: CombinedPEM]", `keystores:
  pkcs12: {create: true, profile: Modern2023, passwordSecretRef: {name: password, key: value}}
  jks: {create: true, alias: web, password: inline-secret}`))
	team.NotReady("java.certificate", "no Secret password")

	for _, password := range []string{"first-secret", "second-secret"} {
		team.PutSecret("password", rig.Data{"value": []byte(password)})
		team.Confidential(password)
		team.Certlet("rotate-ca")
		team.Ready("java.certificate")
		data := team.Secret("java").Data
		list := func(key, password string) string {
			return team.Exec(programs.Keytool, "-list", "-storepass", password, "-keystore", team.File(key, data[key]))
		}
		team.Contains(list("keystore.p12", password), "PrivateKeyEntry")
		team.Contains(list("truststore.p12", password), "trustedCertEntry")
		team.Contains(list("keystore.jks", "inline-secret"), "web, ", "PrivateKeyEntry")
		team.Contains(list("truststore.jks", "inline-secret"), "ca, ", "ca-1, ")
	}

	data := team.Secret("java").Data
	rig.Must(x509.ParseECPrivateKey(data["key.der"]))
	rig.Must(tls.X509KeyPair(data["tls-combined.pem"], data["tls-combined.pem"]))
	certlet.Quiet(func() { certlet.Restart() })

	team.Put("java.certificate", leaf("java"))
	team.Ready("java.certificate")
	if after := team.Secret("java").Data; len(after) != 3 || !bytes.Equal(after["tls.crt"], data["tls.crt"]) {
		t.Errorf("without keystores, the Secret has %d keys, or was reissued", len(after))
	}
}

func TestKeytoolOpensPasswordlessStores(t *testing.T) {
	team := rig.Parallel(t)
	certlet := team.Run()
	data := issue(team, "java", "keystores: {pkcs12: {create: true, profile: Passwordless}}").Secret.Data
	team.Put("trust.bundle", `{sources: [secret: {name: java}],
  target: {secret: {name: trust}, additionalFormats: {pkcs12: {key: trust.p12, profile: Passwordless}}}}`)
	team.Ready("trust.bundle")

	keystore := team.File("keystore.p12", data["keystore.p12"])
	team.Contains(team.Exec(programs.Keytool, "-list", "-v", "-keystore", keystore), "PrivateKeyEntry", "Certificate[1]")
	// A request is signed, so it takes the key.
	team.Contains(team.Exec(programs.Keytool, "-certreq", "-alias", "1", "-dname", "CN=java", "-storepass", "", "-keystore", keystore),
		"CERTIFICATE REQUEST")
	team.Contains(team.Exec(programs.OpenSSL, "pkcs12", "-nokeys", "-passin", "pass:", "-in", keystore), "BEGIN CERTIFICATE")
	for name, store := range map[string][]byte{"truststore.p12": data["truststore.p12"], "trust.p12": team.Secret("trust").Data["trust.p12"]} {
		team.Contains(team.Exec(programs.Keytool, "-list", "-keystore", team.File(name, store)), "trustedCertEntry")
	}
	certlet.Quiet(func() { certlet.Restart() })

	team.Put("java.certificate", leaf("java", "keystores: {pkcs12: {create: true, profile: Passwordless, password: unused}}"))
	team.NotReady("java.certificate", "takes no password")
}

func TestTheRarerFields(t *testing.T) {
	team := rig.Parallel(t)
	certlet := team.Run()
	team.PutSecret("corp", team.CA("corp"))
	team.Put("corp.issuer", "ca: {secretName: corp, crlDistributionPoints: ['http://crl.example.com/a'], "+
		"ocspServers: ['http://ocsp.example.com'], issuingCertificateURLs: ['http://ca.example.com/a']}")
	pair := issue(team, "odd", "issuerRef: {name: corp}", "isCA: true", "signatureAlgorithm: ECDSAWithSHA384",
		"literalSubject: CN=odd,OU=b,DC=example,DC=com",
		"otherNames: [{oid: 1.3.6.1.4.1.311.20.2.3, utf8Value: upn@example.test}]",
		"nameConstraints: {critical: true, permitted: {dnsDomains: [example.test]}, excluded: {ipRanges: [10.0.0.0/8]}}",
		"renewal: {windows: [{cron: '0 2 * * 0', windowDuration: 1h}]}")
	team.Contains(team.Exec(programs.OpenSSL, "x509", "-noout", "-text", "-nameopt", "RFC2253", "-in",
		team.File("odd.crt", pair.Secret.Data["tls.crt"])),
		"Subject: CN=odd,OU=b,DC=example,DC=com", "ecdsa-with-SHA384", "upn@example.test", "Name Constraints: critical", "10.0.0.0/255.0.0.0",
		"http://crl.example.com/a", "OCSP - URI:http://ocsp.example.com", "CA Issuers - URI:http://ca.example.com/a")
	if at := team.Await("odd.certificate", "Ready=True").RenewalTime; at.Weekday() != 0 || at.Hour() != 2 {
		t.Errorf("it renews at %s, outside its window", at)
	}
	certlet.Quiet(func() { certlet.Restart() })
}

func TestAJKSPasswordOutsideASCII(t *testing.T) {
	team := rig.Parallel(t)
	team.Run()
	for name, password := range map[string]string{"latin": "pässwörd", "beyond": "пароль-密码-🔒"} {
		data := issue(team, name, "keystores: {jks: {create: true, alias: Web, password: "+password+"}}").Secret.Data
		keytool := func(command, key string) string {
			// From a file, since Java decodes its arguments by the locale.
			return team.Exec(programs.Keytool, append(strings.Fields(command), "-J-Dfile.encoding=UTF-8",
				"-storepass:file", team.File("password", []byte(password)), "-keystore", team.File(key, data[key]))...)
		}
		// A request is signed, so it takes the key.
		team.Contains(keytool("-certreq -alias web -dname CN=web", "keystore.jks"), "CERTIFICATE REQUEST")
		team.Contains(keytool("-list", "truststore.jks"), "trustedCertEntry")
	}
}
