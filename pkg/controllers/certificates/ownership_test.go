package certificates_test

import (
	"strings"
	"testing"
	"time"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/inprocess"
)

func boughtCertificate(s *controllertest.Scene) { s.PutForeign("web", s.ForeignLeaf(nil)) }
func someonesCA(s *controllertest.Scene)        { s.PutForeign("web", s.ForeignRoot("theirs", year)) }

func TestSyncOfASecretThatIsSomeoneElses(t *testing.T) {
	rival := inprocess.Object(objects.Certificate, "rival", webSpec(fromCorp, "commonName: rival"))
	rivalIssued := func(s *controllertest.Scene) { s.Must(s.Sync("certificates", "rival").Err) }
	issuerOnWeb := inprocess.Object(objects.Issuer, "on-web", "ca: {secretName: web}")

	table([]controllertest.Case{{
		Name:    "a certificate that someone bought is not overwritten",
		Given:   web(),
		Prepare: boughtCertificate,
		Want:    wantRefused("TargetNotOurs", "kubectl annotate -n team secret web certlet.io/adopt=true"),
	}, {
		Name:    "with the adopt annotation it is",
		Given:   web(),
		Prepare: steps(boughtCertificate, annotate("web", adoptKey, "true")),
		Want:    wantIssued(updateSecret),
		Check:   steps(because("not from this Issuer"), signedBy("corp")),
	}, {
		Name:    "a certificate that someone puts into certlet's own Secret is not overwritten",
		Given:   web(),
		Prepare: steps(synced, boughtCertificate),
		Want:    wantRefused("TargetNotOurs", adoptKey),
	}, {
		Name:  "cert-manager's certificate from the same CA is taken over as it is",
		Given: web(),
		Prepare: steps(func(s *controllertest.Scene) {
			ca := s.ForeignRoot("corp", year)
			s.PutForeign("corp", ca)
			s.PutForeign("web", s.ForeignLeaf(&ca))
		}, annotate("web", "cert-manager.io/certificate-name", "web")),
		Want:  controllertest.Want{Writes: []string{updateSecret, writeStatus}, Events: []string{becameReady}, Status: []string{ready}},
		Check: sameCertificate,
	}, {
		Name:    "other keys of the Secret stay",
		Given:   web(),
		Prepare: setKey("web", "password", "kept"),
		Want:    wantIssued(updateSecret),
		Check:   steps(hasKeys("password"), func(s *controllertest.Scene) { s.ExpectText(string(s.Secret("web").Data["password"]), "kept") }),
	}, {
		Name:  "a Secret of another type is refused",
		Given: web() + "{apiVersion: v1, kind: Secret, metadata: {name: web}, type: example.com/license}\n---\n",
		Want:  wantRefused("TargetNotOurs", "serves another purpose"),
	}, {
		Name:  "an immutable Secret is refused",
		Given: web() + "{apiVersion: v1, kind: Secret, metadata: {name: web}, immutable: true}\n---\n",
		Want:  wantRefused("TargetImmutable", "is immutable"),
	}, {
		Name:    "of two Certificates for one Secret, the older gets it",
		Given:   rival,
		Prepare: steps(pass(time.Minute), apply(web())),
		Want:    wantRefused("SecretInUse", "Certificate/rival already uses"),
	}, {
		Name:    "the Certificate that wrote the Secret keeps it against an older one",
		Given:   webWith(controllertest.LeafSpec("elsewhere", fromCorp)),
		Prepare: steps(pass(time.Minute), apply(rival), rivalIssued, apply(web())),
		Want:    wantRefused("SecretInUse", "Certificate/rival already uses"),
	}, {
		Name:    "it keeps the Secret even while its spec cannot be read",
		Given:   rival,
		Prepare: steps(rivalIssued, apply(inprocess.Object(objects.Certificate, "rival", "dnsName: [")+web())),
		Want:    wantRefused("SecretInUse", "Certificate/rival already uses"),
	}, {
		Name:    "the Secret passes on when that Certificate is deleted",
		Given:   rival,
		Prepare: steps(rivalIssued, apply(web()), removeObject(objects.Certificate, "rival")),
		Want:    wantIssued(updateSecret),
		Check:   because("did not match"),
	}, {
		Name:  "of two ConfigMaps for one Certificate, the one without the suffix is told that it is ignored",
		Given: web(),
		Prepare: steps(synced, pass(time.Minute),
			apply(strings.Replace(webWith(controllertest.LeafSpec("elsewhere", fromCorp)), "web.certificate", "web", 1))),
		Want: controllertest.Want{Writes: []string{"patch configmaps web"}, Events: []string{"Warning DuplicateName"}, Status: []string{ready}},
		Check: func(s *controllertest.Scene) {
			s.ExpectText(s.ConfigMap("web").Annotations["certlet.io/status"], `"False"`, "web.certificate", "takes precedence")
		},
	}, {
		Name:    "a leaf is kept out of an Issuer's CA Secret",
		Given:   web() + issuerOnWeb,
		Prepare: someonesCA,
		Want:    wantRefused("SecretIsCA", "the CA of Issuer/on-web"),
	}, {
		Name:    "an Issuer that names a leaf's Secret by mistake does not stop the leaf",
		Given:   web(),
		Prepare: steps(synced, pass(time.Minute), apply(issuerOnWeb), removeSecret("web")),
		Want:    wantIssued(createSecret),
	}, {
		Name:    "a spec that drops isCA does not destroy the CA's key",
		Given:   webWith(selfSignedCA),
		Prepare: steps(synced, apply(webWith(strings.Replace(selfSignedCA, "isCA: true", "isCA: false", 1)))),
		Want:    wantRefused("SecretIsCA", "holds a CA's key"),
	}, {
		Name:    "nor does a spec that names another Issuer",
		Given:   webWith(selfSignedCA),
		Prepare: steps(synced, apply(webWith(strings.Replace(selfSignedCA, fromSelf, fromCorp, 1)))),
		Want:    wantRefused("SecretIsCA", adoptKey),
	}, {
		Name:    "nor does a spec that claims a CA of cert-manager's",
		Given:   web("isCA: true", "commonName: other"),
		Prepare: steps(someonesCA, annotate("web", "cert-manager.io/certificate-name", "theirs")),
		Want:    wantRefused("SecretIsCA", "holds a CA's key"),
	}, {
		Name:  "a root with a policy keeps its subject",
		Given: webWith(selfSignedCA),
		Prepare: steps(synced, annotate("web", policyKey, "[{commonNames: [app]}]"),
			apply(webWith(strings.Replace(selfSignedCA, "commonName: root", "commonName: postgres", 1)))),
		Want: wantRefused("SecretIsCA", "whose subject this spec would change"),
	}}).Run(t)
}

func TestSyncOfATrustStoreThatHasNoOwner(t *testing.T) {
	withStores := web("keystores: {jks: {create: true, password: changeit}}")
	const stale = "someone's roots"
	isKept := func(want bool) step {
		return func(s *controllertest.Scene) {
			if got := string(s.Secret("web").Data["truststore.jks"]) == stale; got != want {
				s.T.Errorf("the trust store was kept: %t, want %t", got, want)
			}
		}
	}
	table([]controllertest.Case{{
		Name:    "while ca.crt has its owner, the store is the user's and is not overwritten",
		Given:   web(),
		Prepare: steps(synced, setKey("web", "truststore.jks", stale), apply(withStores)),
		Want:    wantRefused("TargetNotOurs", "holds a truststore.jks that certlet did not write"),
		Check:   isKept(true),
	}, {
		Name:  "a store that lost its owner together with ca.crt is written again",
		Given: withStores,
		Prepare: steps(synced, setKey("web", "truststore.jks", stale),
			annotate("web", names.KeysAnnotation, `{"Certificate/web":["keystore.jks","tls.crt","tls.key"]}`)),
		Want:  controllertest.Want{Writes: []string{updateSecret}, Status: []string{ready}},
		Check: steps(sameCertificate, isKept(false)),
	}}).Run(t)
}

func TestSyncOwnsTheSecretOnlyIfAsked(t *testing.T) {
	ownerRefs := []string{"--enable-certificate-owner-ref"}
	owners := func(want int) step {
		return func(s *controllertest.Scene) {
			if got := s.Secret("web").OwnerReferences; len(got) != want {
				s.T.Errorf("the Secret has the owners %v, want %d", got, want)
			}
		}
	}
	table([]controllertest.Case{{
		Name:  "by default the Secret has no owner",
		Given: web(),
		Want:  wantIssued(createSecret),
		Check: owners(0),
	}, {
		Name:  "with the flag it has one",
		Flags: ownerRefs,
		Given: web(),
		Want:  wantIssued(createSecret),
		Check: owners(1),
	}, {
		Name:    "a Secret with someone else's data has none",
		Flags:   ownerRefs,
		Given:   web(),
		Prepare: setKey("web", "password", "kept"),
		Want:    wantIssued(updateSecret),
		Check:   owners(0),
	}, {
		Name:    "a Secret that gains a policy loses its owner",
		Flags:   ownerRefs,
		Given:   webWith(selfSignedCA),
		Prepare: steps(synced, annotate("web", policyKey, "[{commonNames: [app]}]")),
		Want:    controllertest.Want{Writes: []string{updateSecret}, Status: []string{ready}},
		Check:   owners(0),
	}}).Run(t)
}
