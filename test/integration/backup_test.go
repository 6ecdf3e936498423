package integration

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

func TestABackupRestoresInAnotherNamespace(t *testing.T) {
	lost := rig.Parallel(t)
	lost.Contains(lost.Fails("backup"), "holds nothing of certlet's")
	internet, certlet := withACME(lost, "--enable-certificate-owner-ref", "--ca-propagation=0s",
		"--controllers=*,kubeconfigs", "--grantable-roles=view")
	const policy = `[{dnsNames: ["*.example.test"]}]`
	lost.PutSecret("corp", lost.CA("corp"))
	lost.Annotate("corp", "certlet.io/policy", policy)
	lost.Put("corp.issuer", "ca: {secretName: corp}")
	lost.PutSecret("password", rig.Data{"text": []byte("changeit")})
	lost.PutSecret("corp-web", nil)
	lost.PutSecret("unrelated", rig.Data{"text": []byte("not certlet's")})
	lost.Put("corp-web.certificate", leaf("corp-web", "issuerRef: {name: corp}",
		"keystores: {jks: {create: true, passwordSecretRef: {name: password, key: text}}}"))
	lost.Put("public.certificate", leaf("public", internet.Issuer("public", internet.RFC2136)))
	lost.Put("own.certificate", leaf("own", ownRoot(lost, "")))
	lost.Put("ci.kubeconfig", "secretName: ci\nroles: [view]")
	// Its target is more than a plain kubectl apply can take.
	lost.Kubectl("create", "configmap", "partner", "--from-file=ca.crt="+lost.File("large.crt", largeCertificate(lost)))
	lost.Put("large.bundle", "sources: [configMap: {name: partner, key: ca.crt}]\n"+
		"target: {configMap: {name: large}, additionalFormats: {pkcs12: {key: p12}}}")
	parents := func(team *rig.Team) {
		team.Kubectl("create", "ingress", "site", "--rule=site.test/=web:80,tls=site", "--annotation=certlet.io/issuer=certlet-ca")
		team.Kubectl("create", "service", "clusterip", "db", "--clusterip=None")
		team.Kubectl("annotate", "service", "db", servingCert+"=db")
	}
	parents(lost)
	revoked := issue(lost, "web")
	crlBundle(lost, "certlet-ca")
	lost.Certlet("revoke", "web")
	lost.Ready("site.certificate", "db.certificate")
	lost.Certlet("rotate-ca")
	lost.Certlet("status", "--wait", "--timeout=90s")
	certlet.Settle()
	certlet.Stop()

	lost.Contains(lost.Shell("certlet backup --file=backup.yaml 2>&1"), "holds private keys", "Ingress/site; Service/db")
	backup := string(lost.Read("backup.yaml"))
	if mode := rig.Must(os.Stat(filepath.Join(lost.Dir, "backup.yaml"))).Mode(); mode != 0o600 || backup != lost.Certlet("backup") {
		t.Errorf("the file has the mode %v, or differs from the output", mode)
	}
	for _, unwanted := range []string{"unrelated", "ownerReferences", "\n  token:", "\n  namespace:", "kube-root-ca.crt"} {
		if strings.Contains(backup, unwanted) {
			t.Errorf("the backup holds %q", unwanted)
		}
	}
	// Whoever may not read all of it gets no backup, and keeps the last.
	lost.Contains(lost.Fails("backup", "-n", "default", "--file=backup.yaml"), "no backup was written", "forbidden")
	if string(lost.Read("backup.yaml")) != backup {
		t.Error("a failed backup changed the file")
	}

	orders := internet.Orders()
	restore := func(t *testing.T, running bool) {
		team := rig.Parallel(t)
		instance := team.Install(slices.Concat(internet.Flags, []string{"--controllers=*,kubeconfigs", "--grantable-roles=view"})...)
		if running {
			instance.Start().AwaitLog(`"Leading"`)
		}
		team.Apply(backup)
		parents(team)
		if !running {
			team.Apply(backup, "--server-side", "--force-conflicts")
			team.Contains(strings.Join(strings.Fields(team.Certlet("purge", "--keys")), " "),
				"delete Secret web ", "delete ConfigMap trust ", "edit Secret corp-web ")
			instance.Start()
		}
		team.Certlet("status", "--wait", "--timeout=90s")
		team.Ready("site.certificate", "db.certificate", "large.bundle", "ci.kubeconfig")
		instance.Settle()

		for _, name := range []string{"certlet-ca", "corp", "root", "web", "corp-web", "own", "public", "site", "public-account",
			"certlet-issuer.public", "tsig"} {
			if was, is := fmt.Sprint(lost.Secret(name).Data), fmt.Sprint(team.Secret(name).Data); was != is {
				t.Errorf("Secret %s has changed", name)
			}
		}
		team.Check(team.Pair("db").Leaf.VerifyHostname("db." + team.Namespace + ".svc"))
		team.Check(team.Verify(team.Pair("db"), lost.Roots()))
		team.Contains(team.Secret("corp").Annotations["certlet.io/policy"], policy)
		team.Contains(team.Secret("tsig").Annotations["certlet.io/send-to"], "127.0.0.1")
		team.Contains(fmt.Sprint(published(team).lists()[0].RevokedCertificateEntries, published(team).lists()[1].RevokedCertificateEntries),
			revoked.Leaf.SerialNumber.String())
		team.NoSecret("certlet-merge.")
		if !bytes.Equal(team.Roots(), lost.Roots()) || internet.Orders() != orders {
			t.Errorf("the roots have changed, or there are %d new orders", internet.Orders()-orders)
		}
		for _, write := range instance.Writes() {
			if write.Verb == "delete" && write.Resource == "secrets" && !strings.HasPrefix(write.Name, "certlet-merge.") {
				t.Errorf("certlet deleted what was restored: %s", write)
			}
		}
	}
	t.Run("before certlet starts", func(t *testing.T) { restore(t, false) })
	t.Run("while it runs", func(t *testing.T) { restore(t, true) })
}

// The Secret is Opaque, because it held the policy before it held a key.
func TestABackupRestoresACAThatCertletHasMadeAgainWithAnotherType(t *testing.T) {
	team := rig.Parallel(t)
	team.Run()
	team.Certlet("create", "issuer", "corp", "--root", "--allow-dns-names=*.example.test")
	team.Certlet("create", "certificate", "web", "--issuer=corp", "--dns-names=web.example.test")
	team.Shell("certlet backup --file=backup.yaml")
	original := team.Pair("corp-ca").Leaf

	team.Kubectl("delete", "secret", "corp-ca")
	team.Kubectl("wait", "--for=create", "secret/corp-ca")
	team.Shell("kubectl apply --server-side --force-conflicts -f backup.yaml")
	team.Certlet("status", "--wait")
	if !team.Pair("corp-ca").Leaf.Equal(original) {
		t.Error("the Secret does not hold the CA of the backup")
	}
}

func TestABackupHasWhatAnIssuerRefersTo(t *testing.T) {
	team := rig.Parallel(t)
	team.Put("vault.issuer", "vault: {server: 'https://vault.example.test', path: pki/sign/web, caBundleSecretRef: {name: roots}, "+
		"auth: {kubernetes: {role: web, serviceAccountRef: {name: login}}}}")
	team.Put("typo.certificate", "secretNam: typo")
	team.PutSecret("roots", rig.Data{"ca.crt": team.CA("vault")["tls.crt"]})
	team.Kubectl("create", "serviceaccount", "login")
	team.Kubectl("annotate", "serviceaccount", "login", "certlet.io/send-to=vault.example.test", "certlet.io/policy=[{dnsNames: [a.test]}]")
	team.Contains(team.Shell("certlet backup 2>&1 >backup.yaml"), "Certificate/typo is not valid")

	other := rig.New(t)
	other.Apply(string(team.Read("backup.yaml")))
	other.Contains(other.Kubectl("get", "serviceaccount/login", "secret/roots", "configmap/vault.issuer", "configmap/typo.certificate",
		"-o", "jsonpath={..annotations.certlet\\.io/send-to} {..annotations.certlet\\.io/restored-policy}"),
		"vault.example.test [{dnsNames: [a.test]}]")
}

func TestABackupHasCertManagersResources(t *testing.T) {
	lost := rig.Parallel(t)
	pair := asCertManagerLeftIt(lost)
	lost.InstallAsClusterAdmin(compat).Start()
	lost.Ready("site.certificate")
	lost.Eventually(func() error {
		_, err := lost.Try("", rig.Must(lost.Binary()), "status", "web", lost.AsClusterAdmin())
		return err
	})

	// The namespace's admin may not list them.
	lost.Contains(lost.Shell("certlet backup 2>&1 >partial.yaml"), "that you may not list: Certificate/web")

	team := rig.New(t)
	team.Apply(lost.Certlet("backup", lost.AsClusterAdmin()), team.AsClusterAdmin())
	team.InstallAsClusterAdmin(compat).Start()
	team.Eventually(func() error {
		out, err := team.Try("", rig.Must(team.Binary()), "status", "web", team.AsClusterAdmin())
		return errors.Join(err, rig.Holds(out, "Certificate/web is ready", "Issuer/corp is ready"))
	})
	team.Kept(pair)
}

// largeCertificate takes about 160 KiB as PEM.
func largeCertificate(team *rig.Team) []byte {
	config := team.File("large.cnf", []byte("[req]\ndistinguished_name=dn\nx509_extensions=more\n[dn]\n[more]\nbasicConstraints=CA:true\n"+
		"1.2.3.4=ASN1:UTF8String:"+strings.Repeat("x", 60_000)+"\n1.2.3.5=ASN1:UTF8String:"+strings.Repeat("x", 60_000)))
	return []byte(team.Exec(programs.OpenSSL, "req", "-x509", "-config", config, "-key", "corp.key", "-subj", "/CN=large"))
}
