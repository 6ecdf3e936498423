package integration

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

func useIssuers(team *rig.Team) {
	caIssuer(team, "corp", team.CA("corp"))
	team.Ready("corp.issuer")
	team.Delete("corp.issuer")
	team.NoSecret("certlet-issuer.corp")

	team.Put("first-use.certificate", leaf("first-use"))
	team.Ready("certlet-ca.issuer")
	// Without certlet's label, its content is not cached.
	team.Kubectl("label", "configmap", "certlet-ca-bundle", "certlet.io/managed-")
	team.Annotate("certlet-ca", "certlet.io/request", "rotate")
	awaitRoots(team, 2)
}

func awaitRoots(team *rig.Team, want int) {
	team.Helper()
	team.Eventually(func() error {
		if got := len(rig.Certificates(team.Roots())); got != want {
			return fmt.Errorf("%d roots are published, not %d", got, want)
		}
		return nil
	})
}

func TestCAsAsPeopleMakeThem(t *testing.T) {
	team := rig.Parallel(t)
	team.Run()
	openssl := func(args ...string) []byte { return []byte(team.Exec(programs.OpenSSL, args...)) }
	windows := func(text []byte) []byte {
		return append([]byte("\ufeff"), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))...)
	}

	withParameters := openssl("ecparam", "-genkey", "-name", "prime256v1")
	ecparam := team.CA("ecparam", "-key", team.File("params.key", withParameters))
	ec, rsa := team.CA("ec"), team.CA("rsa", "-newkey", "rsa:2048")
	for name, data := range map[string]rig.Data{
		"ecparam": {"tls.key": withParameters, "tls.crt": ecparam["tls.crt"]},
		"pkcs8":   rsa,
		"pkcs1":   {"tls.key": openssl("pkey", "-in", "rsa.key", "-traditional"), "tls.crt": rsa["tls.crt"]},
		"ed25519": team.CA("ed", "-newkey", "ed25519"),
		"windows": {"tls.key": windows(ec["tls.key"]), "tls.crt": windows(openssl("x509", "-in", "ec.crt", "-text"))},
	} {
		ref := caIssuer(team, name, data)
		for _, algorithm := range []string{"rsa", "ecdsa", "ed25519"} {
			id := name + "-" + algorithm
			team.Put(id+".certificate", fmt.Sprintf("secretName: %s\ndnsNames: [a.test]\nprivateKey: {algorithm: %s}\n%s", id, algorithm, ref))
			pair := team.Pair(id)
			team.Check(team.Verify(pair, pair.Secret.Data["ca.crt"]))
		}
	}

	middle := team.CA("middle", "-CA", "ec.crt", "-CAkey", "ec.key")
	for name, chain := range map[string][]byte{
		"up":   slices.Concat(middle["tls.crt"], ec["tls.crt"]),
		"down": slices.Concat(ec["tls.crt"], middle["tls.crt"]),
	} {
		pair := issue(team, name+"-leaf", caIssuer(team, name, rig.Data{"tls.key": middle["tls.key"], "tls.crt": chain}))
		data := pair.Secret.Data
		if len(pair.Certificate.Certificate) != 2 || !bytes.HasSuffix(data["tls.crt"], middle["tls.crt"]) ||
			!bytes.Equal(data["ca.crt"], ec["tls.crt"]) {
			t.Errorf("%s: want leaf and intermediate in tls.crt, and the root in ca.crt", name)
		}
	}
}

func TestABrokenCALeavesItsLeavesAlone(t *testing.T) {
	team := rig.Parallel(t)
	team.Binary = rig.Testbed
	team.Run()
	ca, other, brief := team.CA("corp"), team.CA("other"), team.CA("brief", "-days", "1")
	ref := caIssuer(team, "corp", ca)
	pair := issue(team, "web", ref)
	team.Advance(48 * time.Hour)

	encrypted := team.Exec(programs.OpenSSL, "pkey", "-in", "corp.key", "-aes256", "-passout", "pass:word")
	for cause, data := range map[string]rig.Data{
		"openssl pkey":   {"tls.key": []byte(encrypted), "tls.crt": ca["tls.crt"]},
		"does not match": {"tls.key": other["tls.key"], "tls.crt": ca["tls.crt"]},
		"is not a CA":    pair.Secret.Data,
		"expired":        brief,
	} {
		team.PutSecret("corp", data)
		team.NotReady("corp.issuer", cause)
		team.Put("new.certificate", leaf("new", ref))
		team.NotReady("new.certificate", "Issuer corp", cause)
		team.Ready("web.certificate")
	}
	team.PutSecret("corp", ca)
	team.Ready("corp.issuer", "new.certificate")
	team.Kept(pair)
}

func TestALeafEndsWithItsCA(t *testing.T) {
	team := rig.Parallel(t)
	team.Binary = rig.Testbed
	certlet := team.Run()
	ca := team.CA("corp", "-days", "30")
	pair := issue(team, "web", caIssuer(team, "corp", ca))
	if end := rig.Certificates(ca["tls.crt"])[0].NotAfter; !pair.Leaf.NotAfter.Equal(end) {
		t.Errorf("the leaf ends at %s, and its CA at %s", pair.Leaf.NotAfter, end)
	}
	team.Await("web.certificate", "Degraded=True EndsWithCA")
	certlet.Quiet(func() { team.Advance(29 * day) })
}

func TestAnIssuerMayComeLate(t *testing.T) {
	team := rig.Parallel(t)
	team.Run()
	team.Put("web.certificate", leaf("web", "issuerRef: {name: corp}"))
	team.NotReady("web.certificate", "IssuerNotFound", "corp.issuer")
	team.Put("corp.issuer", "ca: {secretName: corp}")
	team.NotReady("web.certificate", "Secret corp does not exist")
	team.PutSecret("corp", team.CA("corp"))
	team.Ready("web.certificate")
}
