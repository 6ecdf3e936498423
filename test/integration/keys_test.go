package integration

import (
	"bytes"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/test/rig"
)

func TestNoSpecDestroysAWorkingKey(t *testing.T) {
	team := rig.Parallel(t)
	team.Run()
	ownRoot(team, "")
	root := team.Pair("root")
	for _, spec := range []string{"isCA: true", "issuerRef: {name: self}"} {
		team.Put("root.certificate", "secretName: root\ncommonName: root\nprivateKey: {algorithm: ECDSA}\n"+spec)
		team.NotReady("root.certificate", "holds a CA's key", "certlet.io/adopt")
	}
	team.Kept(root)

	team.PutSecret("theirs", team.CA("theirs"))
	team.Annotate("theirs", "cert-manager.io/certificate-name", "theirs")
	team.Put("thief.certificate", "secretName: theirs\ncommonName: other\nisCA: true")
	team.NotReady("thief.certificate", "holds a CA's key")

	issue(team, "web")
	bought := team.CA("bought", "-addext", "basicConstraints=CA:FALSE")
	team.PutSecret("web", bought)
	team.NotReady("web.certificate", "certlet.io/adopt")
	if !bytes.Equal(team.Secret("web").Data["tls.key"], bought["tls.key"]) {
		t.Error("the key that was put into certlet's Secret is gone")
	}
}

func TestABundleCannotChooseACAsRoots(t *testing.T) {
	team := rig.Parallel(t)
	certlet := team.Run()
	team.CA("root")
	ref := caIssuer(team, "middle", team.CA("middle", "-CA", "root.crt", "-CAkey", "root.key"))
	before := issue(team, "web", ref).Secret.Data["ca.crt"]
	team.Kubectl("create", "configmap", "roots", "--from-file=ca.crt=root.crt")
	team.Put("sly.bundle", "sources: [configMap: {name: roots}]\ntarget: {secret: {name: middle}}")
	team.Ready("sly.bundle")
	certlet.Settle()
	if !bytes.Equal(team.Secret("web").Data["ca.crt"], before) {
		t.Error("a Bundle changed what the CA's leaves trust")
	}
}

func TestAnIssuersTroubleStopsNoLeaf(t *testing.T) {
	team := rig.Parallel(t)
	team.Run()
	pair := issue(team, "a")
	team.Put("mistyped.issuer", "ca: {secretName: a}")
	team.NotReady("mistyped.issuer", "not a CA")
	team.DeleteSecret("a")
	team.Reissued(pair)

	pair = issue(team, "b", caIssuer(team, "corp", team.CA("corp")))
	team.Delete("corp.issuer")
	team.Put("b.certificate", leaf("b", "issuerRef: {name: corp}", "additionalOutputFormats: [type: DER]"))
	team.Await("b.certificate", "Degraded=True IssuerNotFound")
	if team.Kept(pair); len(team.Secret("b").Data["key.der"]) == 0 {
		t.Error("the new output was not written")
	}
}

func TestARotationOutlastsLostAnnotations(t *testing.T) {
	team := rig.Parallel(t)
	certlet := team.Run()
	issue(team, "web")
	team.Certlet("rotate-ca")
	pair := team.Pair("web")
	team.EditSecret("certlet-ca", func(s *corev1.Secret) { s.Annotations = nil })
	team.Annotate("certlet-ca", "certlet.io/request", "drop_previous")
	team.AwaitEvent("Warning UnknownRequest")
	certlet.Settle()
	after := team.Secret("web").Data
	if !bytes.Equal(after["tls.crt"], pair.Secret.Data["tls.crt"]) || !bytes.Equal(after["ca.crt"], pair.Secret.Data["ca.crt"]) {
		t.Error("the leaf's chain or roots changed")
	}
	team.Certlet("rotate-ca")
}
