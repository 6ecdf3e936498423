package certificates_test

import (
	"crypto/x509"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/inprocess"
)

func TestSyncIssues(t *testing.T) {
	table([]controllertest.Case{{
		Name:  "a new Certificate gets a TLS Secret, and its status has the dates",
		Given: web(),
		Want:  wantIssued(createSecret),
		Check: steps(because("does not exist"), signedBy("corp"), hasKeys(), func(s *controllertest.Scene) {
			pair := s.KeyPair("web")
			s.Must(pair.Leaf.VerifyHostname("web.example"))
			if pair.Secret.Type != corev1.SecretTypeTLS {
				s.T.Errorf("the Secret has the type %s", pair.Secret.Type)
			}
			status := s.Object(objects.Certificate, "web").Status()
			if left := time.Until(status.RenewalTime); !status.NotAfter.Equal(pair.Leaf.NotAfter) || left < 58*day || left > 60*day {
				s.T.Errorf("by the status it expires at %s, and is renewed in %s", status.NotAfter, left)
			}
			s.ExpectText(strings.Join(s.Series("certlet_issued_total"), "\n"), `{issuer="corp",kind="Certificate"} 1`)
		}),
	}, {
		Name:    "a second sync writes nothing",
		Given:   web(),
		Prepare: synced,
		Want:    wantNothing(),
	}, {
		Name:  "a Certificate waits in silence for its RSA key",
		Given: webWith("{secretName: web, dnsNames: [web.example], " + fromCorp + "}"),
		Want:  controllertest.Want{Problem: "GeneratingKey"},
	}, {
		Name:    "the next sync uses that RSA key",
		Given:   webWith("{secretName: web, dnsNames: [web.example], " + fromCorp + "}"),
		Prepare: attempted,
		Want:    wantIssued(createSecret),
		Check: func(s *controllertest.Scene) {
			if got := s.KeyPair("web").Leaf.PublicKeyAlgorithm; got != x509.RSA {
				s.T.Errorf("the key is %s", got)
			}
		},
	}, {
		Name:  "an erased status is written again, and the certificate stays",
		Given: web(),
		Prepare: steps(synced, func(s *controllertest.Scene) {
			cm := s.ConfigMap("web.certificate")
			cm.Annotations = nil
			delete(cm.Labels, "certlet.io/ready")
			s.Put(cm)
		}),
		Want: controllertest.Want{Writes: []string{writeStatus}, Events: []string{becameReady}, Status: []string{ready}},
		Check: func(s *controllertest.Scene) {
			if label := s.ConfigMap("web.certificate").Labels["certlet.io/ready"]; label != "true" {
				s.T.Errorf("the ready label is %q", label)
			}
		},
	}, {
		Name:    "the Secret of a deleted Certificate is left alone",
		Given:   web(),
		Prepare: steps(synced, removeObject(objects.Certificate, "web")),
	}}).Run(t)
}

func TestSyncReissues(t *testing.T) {
	table([]controllertest.Case{{
		Name:    "nothing happens before two thirds of the lifetime",
		Given:   web(),
		Prepare: steps(synced, pass(58*day)),
		Want:    wantNothing(),
	}, {
		Name:    "after two thirds the certificate is renewed with a new key",
		Given:   web(),
		Prepare: steps(synced, pass(60*day)),
		Want:    wantIssued(updateSecret),
		Check:   steps(because("it was time to renew"), newKey),
	}, {
		Name:    "rotationPolicy Never keeps the key at a renewal",
		Given:   webWith(keepsItsKey),
		Prepare: steps(synced, pass(60*day)),
		Want:    wantIssued(updateSecret),
		Check:   sameKey,
	}, {
		Name:    "rotationPolicy Never refuses another type of key",
		Given:   webWith(keepsItsKey),
		Prepare: steps(synced, apply(webWith(strings.Replace(keepsItsKey, "ECDSA", "Ed25519", 1)))),
		Want:    wantRefused("KeyMismatch", "set rotationPolicy: Always"),
	}, {
		Name:    "an expired certificate is replaced",
		Given:   web(),
		Prepare: steps(synced, pass(91*day)),
		Want:    wantIssued(updateSecret),
		Check:   because("had expired"),
	}, {
		Name:    "a deleted Secret is made again",
		Given:   web(),
		Prepare: steps(synced, removeSecret("web")),
		Want:    wantIssued(createSecret),
		Check:   because("does not exist"),
	}, {
		Name:    "an overwritten key is replaced",
		Given:   web(),
		Prepare: steps(synced, setKey("web", "tls.key", "overwritten")),
		Want:    wantIssued(updateSecret),
		Check:   because("tls.key"),
	}, {
		Name:    "erased roots are put back, and the certificate stays",
		Given:   web(),
		Prepare: steps(synced, setKey("web", "ca.crt", "")),
		Want:    controllertest.Want{Writes: []string{updateSecret}, Status: []string{ready}},
		Check:   steps(sameCertificate, func(s *controllertest.Scene) { s.Must(s.KeyPair("web").Verify(s.KeyPair("web").Roots())) }),
	}, {
		Name:    "an edit of the spec reissues",
		Given:   web(),
		Prepare: steps(synced, apply(web("duration: 30d"))),
		Want:    wantIssued(updateSecret),
		Check:   because("did not match duration"),
	}, {
		Name:    "an edit of only the schedule changes only the status",
		Given:   web(),
		Prepare: steps(synced, apply(web("renewBefore: 1d"))),
		Want:    controllertest.Want{Writes: []string{writeStatus}, Status: []string{ready}},
	}, {
		Name:    "another issuerRef reissues",
		Given:   web(),
		Prepare: steps(synced, apply(webWith(webSpec("commonName: web", fromSelf)))),
		Want:    wantIssued(updateSecret),
		Check:   steps(because("issuerRef changed"), signedBy("web")),
	}, {
		Name:    "another type of Issuer under the same name reissues",
		Given:   web("commonName: web"),
		Prepare: steps(synced, apply(inprocess.Object(objects.Issuer, "corp", "selfSigned: {}"))),
		Want:    wantIssued(updateSecret),
		Check:   because("type or server changed"),
	}, {
		Name:    "a request to renew reissues, and is then removed",
		Given:   webWith(keepsItsKey),
		Prepare: steps(synced, annotate("web", requestKey, "renew")),
		Want:    wantIssued(updateSecret),
		Check: steps(because("that was requested"), sameKey, func(s *controllertest.Scene) {
			if request := s.Secret("web").Annotations[requestKey]; request != "" {
				s.T.Errorf("the request %q is still there", request)
			}
		}),
	}, {
		Name:    "a request to rotate gives a new key even under rotationPolicy Never",
		Given:   webWith(keepsItsKey),
		Prepare: steps(synced, annotate("web", requestKey, "rotate")),
		Want:    wantIssued(updateSecret),
		Check:   newKey,
	}, {
		Name:    "a misspelt request gets a warning and no certificate",
		Given:   web(),
		Prepare: steps(synced, annotate("web", requestKey, "renwe")),
		Want:    controllertest.Want{Writes: []string{updateSecret}, Events: []string{"Warning UnknownRequest"}, Status: []string{ready}},
		Check:   sameCertificate,
	}, {
		Name:  "a revoked certificate that is put back is replaced with a new key",
		Given: webWith(keepsItsKey),
		Prepare: steps(synced, func(s *controllertest.Scene) {
			backup := s.Secret("web")
			s.Subcommand("revoke", "web", "--timeout=1s")
			s.Settle("issuers")
			s.ChangeSecret("web", func(secret *corev1.Secret) { secret.Annotations = backup.Annotations })
		}),
		Want:  wantIssued(updateSecret),
		Check: steps(because("was revoked"), newKey),
	}, {
		Name:    "the third loss of a Secret in a row is the last to cost a certificate",
		Given:   web(),
		Prepare: steps(synced, loseSecret(3), removeSecret("web")),
		Want:    controllertest.Want{Writes: []string{createSecret}, Status: []string{ready, "Degraded=True WriteConflict"}},
		Check:   says("puts the same certificate back"),
	}, {
		Name:    "after a quiet day a lost Secret is reissued again",
		Given:   web(),
		Prepare: steps(synced, loseSecret(3), pass(25*time.Hour), synced, removeSecret("web")),
		Want:    wantIssued(createSecret),
	}}).Run(t)
}

func loseSecret(times int) step {
	return steps(slices.Repeat([]step{removeSecret("web"), pass(time.Minute), synced}, times)...)
}

func TestSyncWhenTheIssuerCannotSign(t *testing.T) {
	table([]controllertest.Case{{
		Name:  "a missing Issuer is named",
		Given: webWith(webSpec("issuerRef: {name: absent}")),
		Want:  wantRefused("IssuerNotFound", "absent.issuer"),
	}, {
		Name:    "the same failure is not written twice",
		Given:   webWith(webSpec("issuerRef: {name: absent}")),
		Prepare: attempted,
		Want:    controllertest.Want{Problem: "IssuerNotFound", Status: []string{"Ready=False IssuerNotFound"}},
	}, {
		Name:    "an Issuer without its Secret gives its reason",
		Given:   web(),
		Prepare: removeSecret("corp"),
		Want:    wantRefused("IssuerNotReady", "Secret corp does not exist"),
	}, {
		Name:    "an Issuer with a bad spec gives its reason",
		Given:   web(),
		Prepare: apply(inprocess.Object(objects.Issuer, "corp", "ca: {secretNam: corp}")),
		Want:    wantRefused("IssuerNotReady", "did you mean secretName?"),
	}, {
		Name:  "a short wait for the built-in CA is not reported",
		Given: webWith(webSpec()),
		Want:  controllertest.Want{Problem: "WaitingForIssuer", Wake: objects.WaitingDelay},
	}, {
		Name:    "a certificate that works stays Ready when its Issuer is deleted",
		Given:   web(),
		Prepare: steps(synced, removeObject(objects.Issuer, "corp")),
		Want: controllertest.Want{
			Writes: []string{writeStatus},
			Events: []string{"Warning IssuerNotFound"},
			Status: []string{"Degraded=True IssuerNotFound", ready},
		},
	}, {
		Name:    "a new output is written even without the Issuer",
		Given:   web(),
		Prepare: steps(synced, removeObject(objects.Issuer, "corp"), apply(web("additionalOutputFormats: [type: DER]"))),
		Want: controllertest.Want{
			Writes: []string{updateSecret, writeStatus},
			Events: []string{"Warning IssuerNotFound"},
			Status: []string{"Degraded=True IssuerNotFound", ready},
		},
		Check: steps(sameCertificate, hasKeys("key.der")),
	}, {
		Name:    "a renewal that is held up leaves the Certificate Ready, and says why",
		Given:   web(),
		Prepare: steps(synced, removeSecret("corp"), pass(70*day)),
		Want: controllertest.Want{
			Problem: "IssuerNotReady",
			Writes:  []string{writeStatus},
			Events:  []string{"Warning IssuerNotReady"},
			Status:  []string{ready, "Issuing=True IssuerNotReady"},
			Wake:    20*day - time.Minute,
		},
	}, {
		Name:    "a certificate that has expired meanwhile is not Ready",
		Given:   web(),
		Prepare: steps(synced, removeSecret("corp"), pass(91*day)),
		Want:    wantRefused("IssuerNotReady", "Secret corp does not exist"),
	}, {
		Name:    "a certificate ends with its CA, and says so",
		Given:   web(),
		Prepare: newCA(30 * day),
		Want: controllertest.Want{
			Writes: []string{createSecret, writeStatus},
			Events: []string{issued, "Warning EndsWithCA"},
			Status: []string{ready, "Degraded=True EndsWithCA"},
			Wake:   30 * day,
		},
		Check: func(s *controllertest.Scene) {
			if got, want := s.KeyPair("web").Leaf.NotAfter, s.KeyPair("corp").Leaf.NotAfter; !got.Equal(want) {
				s.T.Errorf("the certificate ends at %s, and its CA at %s", got, want)
			}
		},
	}, {
		Name:    "such a certificate is not renewed in vain",
		Given:   web(),
		Prepare: steps(newCA(30*day), synced, pass(29*day)),
		Want:    controllertest.Want{Status: []string{ready, "Degraded=True EndsWithCA"}},
	}}).Run(t)
}

func TestSyncUnderAPolicy(t *testing.T) {
	const otherNames = "[{dnsNames: [shop.example]}]"
	table([]controllertest.Case{{
		Name:    "an allowed name is issued",
		Given:   web(),
		Prepare: annotate("corp", policyKey, "[{dnsNames: ['*.example']}]"),
		Want:    wantIssued(createSecret),
	}, {
		Name:    "another name is refused",
		Given:   web(),
		Prepare: annotate("corp", policyKey, otherNames),
		Want:    wantRefused("PolicyDenied", "dnsName web.example"),
	}, {
		Name:    "a policy that cannot be read allows nothing",
		Given:   web(),
		Prepare: annotate("corp", policyKey, "[{dnsName: [web.example]}]"),
		Want:    wantRefused("InvalidPolicy", "did you mean dnsNames?"),
	}, {
		Name:    "a later policy leaves a working certificate in place, with a warning",
		Given:   web(),
		Prepare: steps(synced, annotate("corp", policyKey, otherNames)),
		Want:    wantDegraded("PolicyDenied"),
		Check:   says("will not be renewed"),
	}, {
		Name:    "a later maxDuration reissues a certificate that lasts longer",
		Given:   web(),
		Prepare: steps(synced, annotate("corp", policyKey, "[{dnsNames: [web.example], maxDuration: 30d}]")),
		Want:    wantIssued(updateSecret),
		Check: steps(says(ready, "cut the duration to 30d"), func(s *controllertest.Scene) {
			if leaf := s.KeyPair("web").Leaf; leaf.NotAfter.Sub(leaf.NotBefore) != 30*day {
				s.T.Errorf("the certificate lasts from %s to %s", leaf.NotBefore, leaf.NotAfter)
			}
		}),
	}}).Run(t)
}

func TestSyncWhenAWriteFails(t *testing.T) {
	table([]controllertest.Case{{
		Name:    "a Secret that cannot be created is an error, and no certificate is announced",
		Given:   web(),
		Prepare: breakWritesTo("web"),
		Want: controllertest.Want{
			Error:  controllertest.Broken,
			Writes: []string{createSecret + ": 500", writeStatus},
			Events: []string{"Warning RequestFailed"},
			Status: []string{"Ready=False RequestFailed"},
		},
	}, {
		Name:    "a renewal that cannot be stored leaves the certificate Ready",
		Given:   web(),
		Prepare: steps(synced, pass(60*day), breakWritesTo("web")),
		Want: controllertest.Want{
			Error:  controllertest.Broken,
			Writes: []string{updateSecret + ": 500", writeStatus},
			Events: []string{"Warning RequestFailed"},
			Status: []string{ready, "Issuing=True RequestFailed"},
		},
		Check: sameCertificate,
	}, {
		Name:    "a status that could not be written costs no second certificate",
		Given:   web(),
		Prepare: steps(breakWritesTo("web.certificate"), attempted, func(s *controllertest.Scene) { s.API.SetHook(nil) }),
		Want:    controllertest.Want{Writes: []string{writeStatus}, Events: []string{becameReady}, Status: []string{ready}},
	}}).Run(t)
}

func TestSyncOfABadSpec(t *testing.T) {
	bad := func(name, spec, message string) controllertest.Case {
		return controllertest.Case{
			Name: name, Given: web(), Prepare: steps(synced, apply(webWith(spec))), Want: wantRefused("InvalidSpec", message),
		}
	}
	table([]controllertest.Case{
		bad("a bad value names its field", webSpec("duration: a year"), "duration: "),
		bad("a misspelt field gets a suggestion", "{secretName: web, dnsName: [a.test]}", "did you mean dnsNames?"),
		bad("a whole manifest is not a spec", "{apiVersion: cert-manager.io/v1, spec: {secretName: web}}", "whole manifest"),
		bad("a ClusterIssuer is refused", webSpec("issuerRef: {name: corp, kind: ClusterIssuer}"), "make an Issuer in this namespace"),
		bad("deep nesting is refused", webSpec("uris: "+strings.Repeat("[", 50)+strings.Repeat("]", 50)), "nested deeper than the limit"),
		bad("the name of the built-in CA's Secret is refused", controllertest.LeafSpec("certlet-ca"), "certlet keeps the name"),
		{
			Name:  "a huge spec is refused",
			Given: web(),
			Prepare: func(s *controllertest.Scene) {
				// It is too large for the annotation that kubectl apply writes.
				cm := s.ConfigMap("web.certificate")
				cm.Data["spec"] += "\n# " + strings.Repeat("x", 300_000)
				s.Put(cm)
			},
			Want: wantRefused("InvalidSpec", "larger than the limit"),
		}, {
			Name:  "a spec that is mended in Notepad is Ready again with the same certificate",
			Given: web(),
			Prepare: steps(synced, apply(web("duration: a year")), attempted,
				apply(webWith("\ufeff"+strings.ReplaceAll(webSpec(fromCorp), "\n", " \r\n")))),
			Want: controllertest.Want{Writes: []string{writeStatus}, Events: []string{becameReady}, Status: []string{ready}},
		}, {
			Name:  "another Certificate's bad spec does no harm",
			Given: web() + inprocess.Object(objects.Certificate, "bad", "dnsName: ["),
			Want:  wantIssued(createSecret),
		},
	}).Run(t)
}

func TestSyncOfAnUnknownKind(t *testing.T) {
	const odd = "{apiVersion: v1, kind: ConfigMap, metadata: {name: odd, labels: {certlet.io/kind: Certficate}}, data: {spec: '{}'}}"
	loop := strings.ToLower(string(objects.Unknown)) + "s"
	controllertest.Table{
		Controller: "certificates",
		Loop:       loop,
		Key:        "odd",
		Cases: []controllertest.Case{{
			Name:  "a misspelt kind is told the choices",
			Given: odd,
			Want: controllertest.Want{
				Problem: "InvalidSpec", Error: "must be one of",
				Writes: []string{"patch configmaps odd"}, Events: []string{"Warning InvalidSpec"},
			},
			Check: func(s *controllertest.Scene) {
				s.ExpectText(s.ConfigMap("odd").Annotations["certlet.io/status"], `"False"`, "must be one of")
			},
		}, {
			Name:    "it is told only once",
			Given:   odd,
			Prepare: func(s *controllertest.Scene) { s.Sync(loop, "odd") },
			Want:    controllertest.Want{Problem: "InvalidSpec"},
		}, {
			Name: "nothing is done once it is deleted",
		}},
	}.Run(t)
}
