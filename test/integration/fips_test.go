package integration

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/google/go-cmp/cmp"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/test/pebble"
	"github.com/certlet/certlet/test/rig"
)

const fipsRefusal = "FIPS 140-only mode does not allow"

// fipsOnly puts the team's daemons and subcommands in FIPS 140-only mode.
func fipsOnly(team *rig.Team) { team.CertletEnv = []string{"GODEBUG=fips140=only"} }

// runWithoutPanics starts certlet, and fails the test if it has panicked by the end, even if it recovered.
func runWithoutPanics(team *rig.Team, flags ...string) {
	certlet := team.Run(flags...)
	team.Cleanup(func() {
		if log := certlet.Log(); strings.Contains(log, "goroutine ") {
			team.Errorf("certlet panicked:\n%s", log)
		}
	})
}

func TestFIPSKeysAndKeystores(t *testing.T) {
	team := rig.Parallel(t)
	fipsOnly(team)
	runWithoutPanics(team, "--controllers=*,expiries")

	for _, key := range []string{"RSA", "ECDSA", "Ed25519"} {
		name := strings.ToLower(key)
		team.Put(name+".certificate", fmt.Sprintf("{secretName: %s, dnsNames: [a.test], privateKey: {algorithm: %s}}", name, key))
		team.Ready(name + ".certificate")
		team.Check(team.Verify(team.Pair(name), team.Roots()))
	}
	team.Put("odd.certificate", "{secretName: odd, dnsNames: [a.test], privateKey: {size: 2049}}")
	team.NotReady("odd.certificate", "NotAllowedInFIPS", "RSA key of 2049 bits")

	for profile, password := range map[string]string{"Modern2023": "changeit", "Modern2026": "changeit", "Passwordless": ""} {
		name := strings.ToLower(profile)
		data := issue(team, name, fmt.Sprintf("keystores: {pkcs12: {create: true, profile: %s, password: %q}}", profile, password)).Secret.Data
		_, _, _, err := pkcs12.DecodeChain(data["keystore.p12"], password)
		team.Check(err)
		rig.Must(pkcs12.DecodeTrustStore(data["truststore.p12"], password))
	}

	for name, store := range map[string]string{
		"rc2": "pkcs12: {create: true, password: changeit, profile: LegacyRC2}",
		"des": "pkcs12: {create: true, password: changeit, profile: LegacyDES}",
		"jks": "jks: {create: true, password: changeit}",
	} {
		team.Put(name+".certificate", leaf(name, "keystores: {"+store+"}"))
		team.NotReady(name+".certificate", "NotAllowedInFIPS", fipsRefusal, "Modern2023")
		team.Check(team.Verify(team.Pair(name), team.Roots()))
	}

	team.Certlet("renew", "certificate/ecdsa")
	team.Certlet("revoke", "certificate/ed25519")
	team.Certlet("rotate-ca")
	team.Certlet("backup", "--file=backup.yaml")
	team.Contains(team.Fails("status"), "NotAllowedInFIPS")
}

func TestFIPSLeavesEarlierStoresUntilARootGoes(t *testing.T) {
	team := rig.Parallel(t)
	before := team.Run()
	team.PutSecret("old", rig.Data{"ca.crt": team.CA("old")["tls.crt"]})
	team.PutSecret("new", rig.Data{"ca.crt": team.CA("new")["tls.crt"]})
	putBundle := func(sources string) {
		team.Put("trust.bundle", "{sources: ["+sources+"], target: {configMap: {name: trust}, additionalFormats: "+
			"{jks: {key: trust.jks}, pkcs12: {key: trust.p12, password: changeit, profile: LegacyDES}}}}")
	}
	awaitRoots := func(count int) map[string][]byte {
		team.Eventually(func() error {
			if got := len(rig.Certificates([]byte(team.ConfigMap("trust").Data["ca.crt"]))); got != count {
				return fmt.Errorf("the Bundle has %d roots, want %d", got, count)
			}
			return nil
		})
		team.NotReady("trust.bundle", "NotAllowedInFIPS", fipsRefusal)
		return team.ConfigMap("trust").BinaryData
	}
	putBundle("secret: {name: old}")
	team.Ready("trust.bundle")
	stores := team.ConfigMap("trust").BinaryData
	java := issue(team, "java", "keystores: {jks: {create: true, password: changeit}}").Secret.Data["keystore.jks"]
	before.Stop()

	fipsOnly(team)
	runWithoutPanics(team)
	team.NotReady("java.certificate", "NotAllowedInFIPS")
	if !bytes.Equal(team.Secret("java").Data["keystore.jks"], java) {
		t.Error("the Certificate has lost its keystore")
	}

	putBundle("secret: {name: old}, secret: {name: new}")
	if diff := cmp.Diff(stores, awaitRoots(2)); diff != "" || len(stores) != 2 {
		t.Errorf("after a root was added, the %d stores differ: %s", len(stores), diff)
	}
	putBundle("secret: {name: new}")
	if left := awaitRoots(1); len(left) > 0 {
		t.Errorf("%d stores still hold the root that was removed", len(left))
	}
}

func TestFIPSWithOldCAs(t *testing.T) {
	team := rig.Parallel(t)
	fipsOnly(team)
	runWithoutPanics(team, "--controllers=*,expiries")

	// No client checks how a root has signed itself.
	root := team.CA("root", "-sha1")
	team.Check(issue(team, "web", caIssuer(team, "root", root)).Verify(root["tls.crt"], team.Now()))
	crlBundle(team, "root")

	intermediate := team.CA("intermediate", "-sha1", "-CA", "root.crt", "-CAkey", "root.key")
	intermediate["ca.crt"] = root["tls.crt"]
	for name, old := range map[string]struct {
		ca   rig.Data
		want string
	}{
		"intermediate": {intermediate, "a signature with SHA-1"},
		"short":        {team.CA("short", "-newkey", "rsa:1024"), "an RSA key of 1024 bits"},
		"cubic":        {team.CA("cubic", "-newkey", "rsa:2048", "-pkeyopt", "rsa_keygen_pubexp:3"), "an RSA key with the exponent 3"},
	} {
		caIssuer(team, name, old.ca)
		team.NotReady(name+".issuer", fipsRefusal+" "+old.want, "CN="+name)
	}

	team.Contains(team.Fails("status", "--all"), "intermediate")
	team.Contains(team.Certlet("status", "certificate/web"), "CN=root")
	team.Certlet("revoke", "certificate/web")
	team.Certlet("backup", "--file=backup.yaml")
}

func TestFIPSWithCreateAndInspect(t *testing.T) {
	team := rig.Parallel(t)
	fipsOnly(team)
	runWithoutPanics(team)

	team.Certlet("create", "certificate", "web", "--secret-name=web", "--dns-names=localhost")
	web := team.Pair("web")
	team.Contains(team.Certlet("inspect", "secret/web"), "localhost")

	roots := "--ca-file=" + team.File("roots.pem", team.Roots())
	pair := rig.Must(tls.X509KeyPair(web.Secret.Data["tls.crt"], web.Secret.Data["tls.key"]))
	for name, encoder := range map[string]*pkcs12.Encoder{"rc2": pkcs12.LegacyRC2, "des": pkcs12.LegacyDES, "aes": pkcs12.Modern2023} {
		store := rig.Must(encoder.Encode(pair.PrivateKey, pair.Leaf, nil, "changeit"))
		team.Contains(team.Certlet("inspect", team.File(name+".p12", store), roots), "localhost")
	}
	team.Contains(team.Certlet("inspect", team.File("old.pem", team.CA("old", "-sha1")["tls.crt"]), "--ca-file=old.pem"), "CN=old")

	// The probes controller and the sidecar shake hands with the same code.
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	t.Cleanup(server.Close)
	team.Contains(team.Certlet("inspect", server.Listener.Addr().String(), "--server-name=localhost", roots), "localhost")
}

func TestFIPSWithACME(t *testing.T) {
	team := rig.Parallel(t)
	long, short := bytes.Repeat([]byte{7}, 32), bytes.Repeat([]byte{7}, 13)
	internet := team.Internet(pebble.Config{BindingKeys: map[string]string{"team": base64.RawURLEncoding.EncodeToString(long)}})
	// This stands in for AWS, which no request should reach.
	aws := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("certlet called %s", r.Host)
		w.WriteHeader(http.StatusBadGateway)
	}))
	t.Cleanup(aws.Close)
	team.Env = append(team.Env, "HTTPS_PROXY="+aws.URL)
	fipsOnly(team)
	runWithoutPanics(team, internet.Flags...)

	encode := func(key []byte) []byte { return []byte(base64.StdEncoding.EncodeToString(key)) }
	team.PutSecret("keys", rig.Data{"long": encode(long), "short": encode(short), "aws": []byte("cut-off")})
	team.Annotate("keys", "certlet.io/send-to", "127.0.0.1")
	binding := func(key string) string {
		return "externalAccountBinding: {keyID: team, keySecretRef: {name: keys, key: " + key + "}}"
	}

	team.Put("web.certificate", wildcard("web", internet.Issuer("public", internet.RFC2136, binding("long"))))
	team.Check(team.Verify(team.Pair("web"), internet.Root()))

	internet.Issuer("short-binding", ownIngress, binding("short"))
	team.NotReady("short-binding.issuer", "NotAllowedInFIPS", "an HMAC key of fewer than 14 bytes")
	team.PutSecret("short-key-account", rig.Data{"tls.key": team.CA("account", "-newkey", "rsa:1024")["tls.key"]})
	internet.Issuer("short-key", ownIngress, binding("long"))
	team.NotReady("short-key.issuer", "NotAllowedInFIPS", "an RSA key of 1024 bits")

	algorithm := regexp.MustCompile(`tsigAlgorithm: [^,]+`)
	const route53 = "{dns01: {route53: {region: eu-west-1, role: 'arn:aws:iam::123456789012:role/dns', accessKeyID: AKIAEXAMPLE, " +
		"secretAccessKeySecretRef: {name: keys, key: aws}}}}"
	for name, old := range map[string]struct{ solver, want string }{
		"md5":  {algorithm.ReplaceAllString(internet.RFC2136, "tsigAlgorithm: HMACMD5"), "TSIG with MD5 or SHA-1"},
		"sha1": {algorithm.ReplaceAllString(internet.RFC2136, "tsigAlgorithm: HMACSHA1"), "TSIG with MD5 or SHA-1"},
		"tiny": {strings.Replace(internet.RFC2136, "{name: tsig, key: key}", "{name: keys, key: short}", 1), "an HMAC key of fewer"},
		"aws":  {route53, "an HMAC key of fewer"},
	} {
		team.Put(name+".certificate", leaf(name, internet.Issuer(name, old.solver, binding("long"))))
		team.Await(name+".certificate", fipsRefusal+" "+old.want)
	}
}

func TestFIPSWithIdentities(t *testing.T) {
	team := rig.Parallel(t)
	var keys jose.JSONWebKeySet
	team.Check(json.Unmarshal([]byte(team.Kubectl("get", "--raw=/openid/v1/jwks", team.AsClusterAdmin())), &keys))
	// Some issuers of tokens publish each key with a certificate.
	cert := rig.Certificates(team.CA("tokens")["tls.crt"])[0]
	keys.Keys = append(keys.Keys, jose.JSONWebKey{Key: cert.PublicKey, KeyID: "certified", Certificates: []*x509.Certificate{cert}})
	published := rig.Must(json.Marshal(keys))
	issuer := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(published) }))
	t.Cleanup(issuer.Close)
	team.Env = append(team.Env, "SSL_CERT_FILE="+team.File("issuer.pem", pki.EncodeCertificates(issuer.Certificate())))

	fipsOnly(team)
	service := team.SignerService()
	runWithoutPanics(team, "--controllers=*,identities", service.Flag, "--token-keys-url="+issuer.URL)
	caller := service.Caller(podToken(team, service, "shop", "10.0.0.7"))
	identity(team, caller)

	old := &x509.CertificateRequest{SignatureAlgorithm: x509.ECDSAWithSHA1}
	csr := rig.Must(x509.CreateCertificateRequest(rand.Reader, old, rig.Must(pki.P256.Generate())))
	team.Eventually(func() error {
		_, err := askIdentity(team, caller, csr)
		return rig.Holds(fmt.Sprint(err), fipsRefusal+" a signature with SHA-1")
	})
}
