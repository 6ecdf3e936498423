package integration

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
	"github.com/certlet/certlet/test/vault"
)

// holdsOnlyLeafKeys fails the test if any private key in the namespace, and so in a backup of it, is not the leaf's beside it.
func holdsOnlyLeafKeys(team *rig.Team) {
	team.Helper()
	for _, secret := range rig.Must(team.Client.CoreV1().Secrets(team.Namespace).List(team.Context(), metav1.ListOptions{})).Items {
		for key, value := range secret.Data {
			pair, err := rig.ReadPair(&secret)
			if strings.Contains(string(value), "PRIVATE KEY") && (key != "tls.key" || err != nil || pair.Leaf.IsCA) {
				team.Errorf("Secret %s has a CA's key under %s", secret.Name, key)
			}
		}
	}
	if strings.Contains(rig.Manifests(team.Backup("configmaps")), "PRIVATE KEY") {
		team.Error("a ConfigMap has a key")
	}
}

func TestTransitKeysSignAndRotate(t *testing.T) {
	team := rig.Parallel(t)
	v := vault.Start(team)
	certlet := team.Run()
	for name, algorithm := range map[string]x509.PublicKeyAlgorithm{
		"ecdsa-p256": x509.ECDSA, "ecdsa-p384": x509.ECDSA, "rsa-2048": x509.RSA, "ed25519": x509.Ed25519,
	} {
		leaf := "of-" + name
		putFrom(team, leaf, v.Transit(name, name))
		team.Ready(name+".issuer", leaf+".certificate")
		old := team.Pair(leaf)
		oldRoots := old.Secret.Data["ca.crt"]
		if got := rig.Certificates(oldRoots)[0].PublicKeyAlgorithm; got != algorithm {
			t.Errorf("the root of %s has a key for %s", name, got)
		}

		team.Certlet("rotate-ca", name)
		next := team.Reissued(old)
		for _, roots := range [][]byte{oldRoots, next.Secret.Data["ca.crt"]} {
			team.Check(team.Verify(old, roots))
			team.Check(team.Verify(next, roots))
		}
		holdsOnlyLeafKeys(team)

		team.Certlet("rotate-ca", name, "--drop-previous")
		if roots := team.Secret(name).Data["ca.crt"]; team.Verify(old, roots) == nil || team.Verify(next, roots) != nil {
			t.Errorf("%s did not drop just the previous root", name)
		}
		team.Certlet("rotate-ca", name, "--compromised")
		last := team.Reissued(next)
		if roots := last.Secret.Data["ca.crt"]; team.Verify(next, roots) == nil || team.Verify(last, roots) != nil {
			t.Errorf("%s did not replace the compromised root", name)
		}
		if got := v.Read("transit/keys/" + name).Data.LatestVersion; got != 3 {
			t.Errorf("after two rotations %s has %d versions", name, got)
		}
	}
	holdsOnlyLeafKeys(team)
	if strings.Contains(certlet.Log(), "PRIVATE KEY") {
		t.Error("the log has a key")
	}
	certlet.Quiet(func() { certlet.Restart().AwaitIdle("issuers", 4) })
}

func TestTransitRotationSurvivesACrash(t *testing.T) {
	team := rig.Parallel(t)
	v := vault.Start(team)
	var refuse atomic.Bool
	var refused atomic.Int64
	instance := team.Install()
	instance.Intercept(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if refuse.Load() && r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/secrets/corp") {
			refused.Add(1)
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		apiServer.ServeHTTP(w, r)
	})
	certlet := instance.Start("--leader-elect=false")
	putFrom(team, "web", v.Transit("corp", "ecdsa-p256"))
	old := team.Pair("web")

	refuse.Store(true)
	team.Annotate("corp", "certlet.io/request", "rotate")
	team.Eventually(func() error { return rig.Holds(fmt.Sprint(refused.Load() > 1), "true") })
	certlet.Kill()
	refuse.Store(false)
	instance.Start("--leader-elect=false")
	team.Check(team.Verify(team.Reissued(old), old.Secret.Data["ca.crt"]))
	if got := v.Read("transit/keys/corp").Data.LatestVersion; got != 2 {
		t.Errorf("after one rotation the key has %d versions", got)
	}
}

func TestTransitSignsCRLsOfPreviousRoots(t *testing.T) {
	team := rig.Parallel(t)
	v := vault.Start(team)
	team.Run("--ca-propagation=0")
	ref := v.Transit("corp", "ed25519")
	putFrom(team, "leaked", ref)
	putFrom(team, "safe", ref)
	team.Put("trust.bundle",
		"sources: [{issuer: corp}]\ntarget: {configMap: {name: trust, key: ca.crt}, additionalFormats: {crl: {key: ca.crl}}}")
	team.Ready("trust.bundle", "leaked.certificate", "safe.certificate")
	leaked, safe := team.Pair("leaked"), team.Pair("safe")
	team.Certlet("rotate-ca", "corp")
	team.Certlet("revoke", "--file", team.File("leaked.pem", leaked.Secret.Data["tls.crt"]))

	verify := func(pair *rig.Pair) error {
		trust, chain := team.ConfigMap("trust").Data, team.File("chain.pem", pair.Secret.Data["tls.crt"])
		_, err := team.Try("", rig.Program(t, programs.OpenSSL), "verify", "-crl_check_all", "-untrusted", chain,
			"-CAfile", team.File("trust.pem", []byte(trust["ca.crt"]+trust["ca.crl"])), chain)
		return err
	}
	team.Eventually(func() error { return rig.Holds(fmt.Sprint(verify(leaked)), "certificate revoked") })
	team.Check(verify(safe))
	team.Check(verify(team.Reissued(safe)))
}

func TestAStandbySignsAnEmptyCRLAtVault(t *testing.T) {
	team := rig.Parallel(t)
	v := vault.Start(team)
	leader := team.Run()
	v.Transit("corp", "ed25519")
	team.Ready("corp.issuer")
	standby := leader.Start()
	team.Eventually(func() error {
		der, err := standby.Get("/crl/corp.crl")
		if err != nil {
			return err
		}
		return rig.Must(x509.ParseRevocationList([]byte(der))).CheckSignatureFrom(rig.Certificates(team.Secret("corp").Data["tls.crt"])[0])
	})
}

func TestTransitOutagesAndMistakes(t *testing.T) {
	team := rig.Parallel(t)
	v := vault.Start(team)
	certlet := team.Run("--leader-elect=false")
	ref := v.Transit("corp", "ecdsa-p256")
	putFrom(team, "early", ref)
	team.Ready("early.certificate")
	root := team.Secret("corp").Data["tls.crt"]

	v.Transit("symmetric", "aes256-gcm96")
	team.NotReady("symmetric.issuer", "not an ECDSA, RSA or Ed25519 key")
	putFrom(team, "unborn", "issuerRef: {name: symmetric}")
	team.NotReady("unborn.certificate", "not an ECDSA, RSA or Ed25519 key")
	v.Write("transit/keys/other", vault.Params{"type": "ed25519"})
	team.PutSecret("keyed", team.CA("keyed"))
	team.Put("copy.bundle", "sources: [{issuer: corp}]\ntarget: {secret: {name: copied, key: tls.crt}}")
	team.Ready("copy.bundle")
	for name, tc := range map[string]struct{ secret, key, want string }{
		"absent": {"absent", "absent", "vault write transit/keys/absent"},
		"wrong":  {"corp", "other", "for no version of the key transit/keys/other"},
		"keyed":  {"keyed", "corp", "there is a private key"},
		"copied": {"copied", "corp", "a Bundle writes certificates"},
	} {
		team.Put(name+".issuer", fmt.Sprintf("ca: {secretName: %s, vaultTransit: {keyName: %s, %s}}",
			tc.secret, tc.key, v.Connection("tokenSecretRef: {name: corp-token}")))
		team.NotReady(name+".issuer", tc.want)
	}
	if !slices.Equal(root, team.Secret("corp").Data["tls.crt"]) {
		t.Error("the root was replaced")
	}

	v.Seal()
	putFrom(team, "sealed", ref)
	team.NotReady("sealed.certificate", "VaultUnavailable", "Vault is sealed")
	team.NotReady("corp.issuer", "Vault is sealed")
	team.Ready("early.certificate")
	v.Unseal()
	team.Ready("corp.issuer", "sealed.certificate")

	// certlet too, so that its time-out does not run while the test is still writing.
	team.Check(errors.Join(certlet.Signal(syscall.SIGSTOP), v.Signal(syscall.SIGSTOP)))
	var slow []string
	for i := range 40 {
		putFrom(team, fmt.Sprint("slow-", i), ref)
		slow = append(slow, fmt.Sprint("slow-", i, ".certificate"))
	}
	team.Check(certlet.Signal(syscall.SIGCONT))
	putFrom(team, "local", "")
	team.Ready("local.certificate")
	if strings.Contains(strings.Join(team.Events(), "\n"), "did not answer") {
		t.Error("the other Issuer's certificate came only after requests to Vault had timed out")
	}
	team.Check(v.Signal(syscall.SIGCONT))
	team.Ready(slow...)
}

func TestAParentCertifiesACA(t *testing.T) {
	team := rig.Parallel(t)
	v := vault.Start(team)
	team.Run("--ca-propagation=0")
	parent := team.CA("parent")["tls.crt"]
	putFrom(team, "far", v.Transit("corp", "rsa-2048"))
	putFrom(team, "near", "")
	team.Ready("far.certificate", "near.certificate")

	for issuer, tc := range map[string]struct {
		leaf, extensions string
		keepsKeyID       bool
	}{
		"corp":       {"far", "-copy_extensions=copyall", true},
		"certlet-ca": {"near", "-extfile=" + team.File("ca.ext", []byte("basicConstraints=critical,CA:true\nkeyUsage=keyCertSign")), false},
	} {
		old := team.Pair(tc.leaf)
		csr := []byte(team.Certlet("csr", issuer))
		block, _ := pem.Decode(csr)
		team.Check(rig.Must(x509.ParseCertificateRequest(block.Bytes)).CheckSignature())
		answer := team.Exec(programs.OpenSSL, "x509", "-req", "-in", team.File("ca.csr", csr),
			"-CA", "parent.crt", "-CAkey", "parent.key", "-days", "365", tc.extensions)
		data := rig.Data{"tls.crt": slices.Concat(parent, []byte(answer))}
		if key := team.Secret(issuer).Data["tls.key"]; key != nil {
			data["tls.key"] = key
		}
		team.PutSecret("under-parent-"+issuer, data)
		team.Put(issuer+".issuer",
			strings.Replace(team.ConfigMap(issuer + ".issuer").Data["spec"], "secretName: "+issuer, "secretName: under-parent-"+issuer, 1))
		team.Eventually(func() error { return team.Verify(team.Pair(tc.leaf), parent) })
		if tc.keepsKeyID {
			team.Kept(old)
			team.Check(team.Verify(team.Pair(tc.leaf), old.Secret.Data["ca.crt"]))
		}
	}
	team.Contains(team.Fails("rotate-ca", "corp"), "certlet did not make the CA")
	v.Issuer("pki")
	team.Contains(team.Fails("csr", "pki"), "is not a ca Issuer")
}
