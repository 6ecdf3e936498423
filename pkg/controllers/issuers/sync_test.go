package issuers_test

import (
	"bytes"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/inprocess"
	"github.com/certlet/certlet/internal/testing/memoryapi"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

const (
	builtin    = "certlet-ca"
	ready      = "Ready=True Ready"
	requestKey = "certlet.io/request"
	fromCorp   = "issuerRef: {name: corp}"
)

// step is a part of a case's preparation, or of its check.
type step = func(*controllertest.Scene)

var steps = controllertest.Steps

func synced(issuer string) step {
	return func(s *controllertest.Scene) { s.Must(s.Sync("issuers", issuer).Err) }
}

func pass(d time.Duration) step { return func(*controllertest.Scene) { time.Sleep(d) } }

func annotate(secret, key, value string) step {
	return func(s *controllertest.Scene) { s.AnnotateSecret(secret, key, value) }
}

func removeSecret(name string) step { return func(s *controllertest.Scene) { s.RemoveSecret(name) } }

func putCA(secret string, life time.Duration) step {
	return func(s *controllertest.Scene) { s.PutForeign(secret, s.ForeignRoot(secret, life)) }
}

func says(issuer string, parts ...string) step {
	return func(s *controllertest.Scene) {
		s.T.Helper()
		s.ExpectCondition(objects.Issuer, issuer, parts...)
	}
}

func corp() string { return inprocess.Object(objects.Issuer, "corp", "ca: {secretName: corp}") }

func expectBuiltinRoots(s *controllertest.Scene, want int) {
	s.T.Helper()
	if got := controllertest.CountCertificates(s.BuiltinRoots()); got != want {
		s.T.Errorf("%d roots are published, want %d", got, want)
	}
}

func TestSync(t *testing.T) {
	writeStatus := []string{"patch configmaps corp.issuer"}
	becameReady := controllertest.Want{Writes: writeStatus, Events: []string{"Normal Ready"}, Status: []string{ready}}
	refused := func(reason, message string) controllertest.Want {
		return controllertest.Want{
			Problem: reason, Error: message,
			Writes: writeStatus, Events: []string{"Warning " + reason}, Status: []string{"Ready=False " + reason},
		}
	}
	corpIsReady := steps(putCA("corp", year), synced("corp"))
	deleted := func(s *controllertest.Scene) { s.RemoveObject(objects.Issuer, "corp") }

	controllertest.Table{
		Controller:  "issuers",
		Kind:        objects.Issuer,
		Key:         "corp",
		OmitRecords: true,
		Cases: []controllertest.Case{{
			Name:  "a selfSigned Issuer is Ready",
			Given: inprocess.Object(objects.Issuer, "corp", "selfSigned: {}"),
			Want:  becameReady,
		}, {
			Name:    "a ca Issuer is Ready, and says whom it signs as",
			Given:   corp(),
			Prepare: putCA("corp", year),
			Want:    becameReady,
			Check:   says("corp", `signs as "CN=corp"`, "roots published: 1"),
		}, {
			Name:    "a second sync writes nothing, and waits for the CA's end",
			Given:   corp(),
			Prepare: corpIsReady,
			Want:    controllertest.Want{Status: []string{ready}, Wake: year},
		}, {
			Name:  "a bad spec is explained",
			Given: inprocess.Object(objects.Issuer, "corp", "ca: {secretNam: corp}"),
			Want:  refused("InvalidSpec", "did you mean secretName?"),
		}, {
			Name:  "a missing Secret comes with the command that makes it",
			Given: corp(),
			Want:  refused("SecretNotFound", "kubectl create secret tls corp"),
		}, {
			Name:    "a leaf is no CA",
			Given:   corp(),
			Prepare: func(s *controllertest.Scene) { s.PutForeign("corp", s.ForeignLeaf(nil)) },
			Want:    refused("InvalidCA", "is not a CA"),
		}, {
			Name:    "a CA that expires stops being Ready",
			Given:   corp(),
			Prepare: steps(corpIsReady, pass(year+time.Second)),
			Want:    refused("InvalidCA", "expired"),
		}, {
			Name:    "a policy that cannot be read is a warning",
			Given:   corp(),
			Prepare: steps(corpIsReady, annotate("corp", "certlet.io/policy", "[{dnsName: [a]}]")),
			Want: controllertest.Want{
				Writes: writeStatus, Events: []string{"Warning InvalidPolicy"}, Status: []string{"Degraded=True InvalidPolicy", ready},
			},
		}, {
			Name:    "a replaced CA has both roots published for --ca-propagation",
			Flags:   []string{"--ca-propagation=3m"},
			Given:   corp(),
			Prepare: steps(corpIsReady, putCA("corp", year)),
			Want: controllertest.Want{
				Writes: writeStatus,
				Events: []string{"Normal Ready", "Warning CAReplaced"},
				Status: []string{ready, "Degraded=True CAReplaced"},
				Wake:   3 * time.Minute,
			},
			Check: says("corp", "roots published: 2"),
		}, {
			Name:    "that time counts from the sync that finds them published, and then the warning goes",
			Given:   corp(),
			Prepare: steps(corpIsReady, putCA("corp", year), synced("corp"), synced("corp"), pass(11*time.Minute)),
			Want:    controllertest.Want{Writes: writeStatus, Status: []string{ready}},
		}, {
			Name:    "the state of a deleted Issuer is removed",
			Given:   corp(),
			Prepare: steps(corpIsReady, hasRecord(records.IssuerState, true), deleted),
			Check:   hasRecord(records.IssuerState, false),
		}, {
			Name:    "it stays while a replaced root is still needed",
			Given:   corp(),
			Prepare: steps(corpIsReady, putCA("corp", year), synced("corp"), deleted),
			Check:   hasRecord(records.IssuerState, true),
		}},
	}.Run(t)
}

func TestSyncOfTheBuiltinIssuer(t *testing.T) {
	const (
		createCA     = "create secrets certlet-ca"
		updateCA     = "update secrets certlet-ca"
		createBundle = "create configmaps certlet-ca-bundle"
		updateBundle = "update configmaps certlet-ca-bundle"
		writeStatus  = "patch configmaps certlet-ca.issuer"
	)
	issuer := inprocess.Object(objects.Issuer, builtin, "ca: {secretName: certlet-ca}")
	made := synced(builtin)
	rotated := steps(annotate(builtin, requestKey, "rotate"), made)
	publishes := func(roots int) step {
		return func(s *controllertest.Scene) {
			s.T.Helper()
			expectBuiltinRoots(s, roots)
			s.Must(s.KeyPair(builtin).Verify(s.BuiltinRoots()))
		}
	}
	newRoot := func(event string) controllertest.Want {
		return controllertest.Want{Writes: []string{updateCA, updateBundle, writeStatus}, Events: []string{event}, Status: []string{ready}}
	}
	lost := []string{ready, "Degraded=True CAReplaced"}

	controllertest.Table{
		Controller:  "issuers",
		Kind:        objects.Issuer,
		Key:         builtin,
		OmitRecords: true,
		Cases: []controllertest.Case{{
			Name:  "it is not made while nothing uses it",
			Given: inprocess.Object(objects.Certificate, "web", controllertest.LeafSpec("web", fromCorp)),
		}, {
			Name:  "it is made for the first Certificate without an issuerRef",
			Given: inprocess.Object(objects.Certificate, "web", controllertest.LeafSpec("web")),
			Want:  controllertest.Want{Writes: []string{"create configmaps certlet-ca.issuer"}},
		}, {
			Name:    "it is made again if it is deleted while its CA exists",
			Given:   issuer,
			Prepare: steps(made, func(s *controllertest.Scene) { s.RemoveObject(objects.Issuer, builtin) }),
			Want:    controllertest.Want{Writes: []string{"create configmaps certlet-ca.issuer"}},
		}, {
			Name:  "its first sync makes the CA, and then publishes the root",
			Given: issuer,
			Want: controllertest.Want{
				Writes: []string{createCA, createBundle, writeStatus}, Events: []string{"Normal Created"}, Status: []string{ready},
			},
			Check: publishes(1),
		}, {
			Name:    "nothing is written for six years",
			Given:   issuer,
			Prepare: steps(made, pass(6*year)),
			Want:    controllertest.Want{Status: []string{ready}},
		}, {
			Name:    "in the seventh year it rotates by itself",
			Given:   issuer,
			Prepare: steps(made, pass(7*year)),
			Want:    newRoot("Normal Rotated"),
			Check:   publishes(2),
		}, {
			Name:    "it rotates on request, and the old root stays",
			Given:   issuer,
			Prepare: steps(made, annotate(builtin, requestKey, "rotate")),
			Want:    newRoot("Normal Rotated"),
			Check:   steps(publishes(2), func(s *controllertest.Scene) { s.Must(s.KeyPairBefore(builtin).Verify(s.BuiltinRoots())) }),
		}, {
			Name:    "a compromise leaves only a new root",
			Given:   issuer,
			Prepare: steps(made, rotated, annotate(builtin, requestKey, names.RequestCompromised)),
			Want: controllertest.Want{
				Writes: []string{updateCA, updateBundle, writeStatus},
				Events: []string{"Warning RotatedCompromised", "Normal Ready"},
				Status: []string{ready},
			},
			Check: steps(publishes(1), func(s *controllertest.Scene) {
				if s.KeyPair(builtin).SameKey(s.KeyPairBefore(builtin)) {
					s.T.Error("the CA has the same key")
				}
			}),
		}, {
			Name:    "previous roots are dropped on request",
			Given:   issuer,
			Prepare: steps(made, rotated, annotate(builtin, requestKey, "drop-previous")),
			Want:    newRoot("Normal Ready"),
			Check:   steps(publishes(1), func(s *controllertest.Scene) { s.ExpectKept(s.KeyPairBefore(builtin)) }),
		}, {
			Name:    "a deleted CA is replaced, and its root stays",
			Given:   issuer,
			Prepare: steps(made, removeSecret(builtin)),
			Want: controllertest.Want{
				Writes: []string{createCA, updateBundle, writeStatus},
				Events: []string{"Warning CALost", "Normal Ready", "Warning CAReplaced"},
				Status: lost,
			},
			Check: publishes(2),
		}, {
			Name:  "a damaged CA is copied before it is replaced",
			Given: issuer,
			Prepare: steps(made, func(s *controllertest.Scene) {
				s.PutSecretData(builtin, map[string][]byte{"tls.crt": []byte("damaged")})
			}),
			Want: controllertest.Want{
				Writes: []string{updateCA, updateBundle, writeStatus},
				Events: []string{"Warning CADamaged", "Warning CALost", "Normal Ready", "Warning CAReplaced"},
				Status: lost,
			},
			Check: func(s *controllertest.Scene) {
				for _, secret := range memoryapi.List[*corev1.Secret](s.API, controllertest.Namespace) {
					if string(secret.Data["tls.crt"]) == "damaged" && bytes.Contains(secret.Data["tls.key"], []byte("PRIVATE KEY")) {
						s.ExpectEvent("CADamaged", secret.Name)
						return
					}
				}
				s.T.Error("no Secret has the damaged CA's key")
			},
		}, {
			Name:    "a user's CA under its name is used, and not rotated",
			Given:   issuer,
			Prepare: putCA(builtin, year),
			Want: controllertest.Want{
				Writes: []string{createBundle, writeStatus},
				Events: []string{"Warning NotRotated", "Normal Ready"},
				Status: []string{"Degraded=True NotRotated", ready},
			},
			Check: publishes(1),
		}, {
			Name:  "a user's ConfigMap under the bundle's name is left alone",
			Given: issuer + "{apiVersion: v1, kind: ConfigMap, metadata: {name: certlet-ca-bundle}, data: {ca.crt: mine}}",
			Want: controllertest.Want{
				Writes: []string{createCA, writeStatus},
				Events: []string{"Normal Created", "Warning TargetNotOurs"},
				Status: []string{"Degraded=True TargetNotOurs", ready},
			},
		}, {
			Name:    "no root is published if the CA cannot be stored",
			Given:   issuer,
			Prepare: func(s *controllertest.Scene) { s.BreakWritesTo(builtin) },
			Want: controllertest.Want{
				Error:  controllertest.Broken,
				Writes: []string{createCA + ": 500", writeStatus},
				Events: []string{"Warning RequestFailed"},
				Status: []string{"Ready=False RequestFailed"},
			},
		}},
	}.Run(t)
}
