package bundles_test

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/inprocess"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

// These are the writes of a sync.
const (
	createTarget = "create configmaps trust"
	updateTarget = "update configmaps trust"
	writeStatus  = "patch configmaps trust.bundle"
)

const (
	ready       = "Ready=True Ready"
	published   = "Normal Published"
	fromA       = "secret: {name: a, key: tls.crt}"
	fromB       = "secret: {name: b, key: tls.crt}"
	toConfigMap = "configMap: {name: trust}"
)

// step is a part of a case's preparation, or of its check.
type step = func(*controllertest.Scene)

var steps = controllertest.Steps

// table syncs the Bundle trust. Each case starts with two CAs, in the Secrets a and b, and the Issuer a on the first.
func table(cases []controllertest.Case) controllertest.Table {
	twoCAs := steps(putCA("a", year), putCA("b", 2*year), apply(inprocess.Object(objects.Issuer, "a", "ca: {secretName: a}")))
	for i := range cases {
		if c := &cases[i]; c.Prepare == nil {
			c.Prepare = twoCAs
		} else {
			c.Prepare = steps(twoCAs, c.Prepare)
		}
	}
	return controllertest.Table{Controller: "bundles", Kind: objects.Bundle, Key: "trust", OmitRecords: true, Cases: cases}
}

func bundleSpec(target string, sources ...string) string {
	return fmt.Sprintf("{sources: [%s], target: {%s}}", strings.Join(sources, ", "), target)
}

func trust(target string, sources ...string) string {
	return inprocess.Object(objects.Bundle, "trust", bundleSpec(target, sources...))
}

func putCA(secret string, life time.Duration) step {
	return func(s *controllertest.Scene) { s.PutForeign(secret, s.ForeignRoot(secret, life)) }
}

func setKey(secret, key, value string) step {
	return func(s *controllertest.Scene) { s.PutSecretData(secret, map[string][]byte{key: []byte(value)}) }
}

func synced(s *controllertest.Scene) { s.Must(s.Sync("bundles", "trust").Err) }
func apply(manifests string) step    { return func(s *controllertest.Scene) { s.Apply(manifests) } }
func pass(d time.Duration) step      { return func(*controllertest.Scene) { time.Sleep(d) } }

func says(parts ...string) step {
	return func(s *controllertest.Scene) {
		s.T.Helper()
		s.ExpectCondition(objects.Bundle, "trust", parts...)
	}
}

// holds checks the common names of the roots in the target, and that the target holds no key.
func holds(want ...string) step {
	return func(s *controllertest.Scene) {
		s.T.Helper()
		text := s.Published("trust", "ca.crt")
		if got := commonNames(s, text); !slices.Equal(got, want) || bytes.Contains(text, []byte("KEY-----")) {
			s.T.Errorf("want only the roots %q, and the target has %q:\n%s", want, got, text)
		}
	}
}

func commonNames(s *controllertest.Scene, text []byte) []string {
	roots, err := pki.ParseRoots(text)
	s.Must(err)
	var names []string
	for _, root := range roots.Certificates {
		names = append(names, root.Subject.CommonName)
	}
	slices.Sort(names)
	return names
}

func wantPublished(write string) controllertest.Want {
	return controllertest.Want{Writes: []string{write, writeStatus}, Events: []string{published}, Status: []string{ready}}
}

func wantPublishedWithWarning(write, reason string) controllertest.Want {
	return controllertest.Want{
		Writes: []string{write, writeStatus},
		Events: []string{published, "Warning " + reason},
		Status: []string{ready, "Degraded=True " + reason},
	}
}

// wantRefused is a sync that leaves the target alone, and says why the Bundle is not Ready.
func wantRefused(reason, message string) controllertest.Want {
	return controllertest.Want{
		Problem: reason, Error: message,
		Writes: []string{writeStatus}, Events: []string{"Warning " + reason}, Status: []string{"Ready=False " + reason},
	}
}

func TestSyncGathersSources(t *testing.T) {
	table([]controllertest.Case{{
		Name: "roots come from an Issuer, a Secret, a ConfigMap and the spec",
		Prepare: func(s *controllertest.Scene) {
			s.Apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {ca.crt: %q}}", s.ForeignRoot("c", year).PEM()))
			s.Apply(trust(toConfigMap, "issuer: a", fromB, "configMap: {name: c}", fmt.Sprintf("inLine: %q", s.ForeignRoot("d", year).PEM())))
		},
		Want:  wantPublished(createTarget),
		Check: steps(holds("a", "b", "c", "d"), says("trust: 4")),
	}, {
		Name:    "a second sync writes nothing, and waits for the first root to expire",
		Given:   trust(toConfigMap, fromA, fromB),
		Prepare: synced,
		Want:    controllertest.Want{Status: []string{ready}, Wake: year},
	}, {
		Name:    "neither the order of the sources nor a repeat changes the target",
		Given:   trust(toConfigMap, fromA, fromB),
		Prepare: steps(synced, apply(trust(toConfigMap, fromB, fromA, "issuer: a"))),
		Want:    controllertest.Want{Writes: []string{writeStatus}, Status: []string{ready}},
	}, {
		Name:    "a root goes with its source",
		Given:   trust(toConfigMap, fromA, fromB),
		Prepare: steps(synced, apply(trust(toConfigMap, fromB))),
		Want:    wantPublished(updateTarget),
		Check:   holds("b"),
	}, {
		Name:    "a root that expires is left out, with a warning",
		Given:   trust(toConfigMap, fromA, fromB),
		Prepare: steps(synced, pass(year)),
		Want:    wantPublishedWithWarning(updateTarget, "SourceWarning"),
		Check:   steps(holds("b"), says(`sources[0]: "CN=a"`, "expired")),
	}, {
		Name:    "the target stays when the last root expires",
		Given:   trust(toConfigMap, fromA),
		Prepare: steps(synced, pass(year)),
		Want:    wantRefused("NoRoots", "no certificate that is still valid"),
	}, {
		Name:  "a private key in a source is not published",
		Given: trust(toConfigMap, "secret: {name: a}"),
		Prepare: func(s *controllertest.Scene) {
			data := s.Secret("a").Data
			s.PutSecretData("a", map[string][]byte{"ca.crt": slices.Concat(data["tls.key"], data["tls.crt"])})
		},
		Want:  wantPublishedWithWarning(createTarget, "SourceWarning"),
		Check: holds("a"),
	}, {
		Name:  "a missing source is named",
		Given: trust(toConfigMap, fromA, "secret: {name: absent}"),
		Want:  wantRefused("SourceNotFound", "sources[1]: Secret absent does not exist"),
	}, {
		Name:    "the roots of a source that goes missing stay in the target",
		Given:   trust(toConfigMap, fromA, fromB),
		Prepare: steps(synced, func(s *controllertest.Scene) { s.RemoveSecret("b") }),
		Want:    wantRefused("SourceNotFound", "Secret b does not exist"),
		Check:   holds("a", "b"),
	}, {
		Name:  "a missing key is named",
		Given: trust(toConfigMap, "secret: {name: a}"),
		Want:  wantRefused("SourceNotFound", "nothing under the key ca.crt"),
	}, {
		Name:    "a source that holds no certificate is refused",
		Given:   trust(toConfigMap, fromA),
		Prepare: setKey("a", "tls.crt", "a password"),
		Want:    wantRefused("InvalidSource", "put PEM certificates there"),
	}, {
		Name:  "a missing Issuer is named",
		Given: trust(toConfigMap, "issuer: absent"),
		Want:  wantRefused("IssuerNotFound", "there is no Issuer absent"),
	}, {
		Name:  "a selfSigned Issuer has no roots",
		Given: trust(toConfigMap, "issuer: self") + inprocess.Object(objects.Issuer, "self", "selfSigned: {}"),
		Want:  wantRefused("IssuerHasNoRoots", "name a certificate's Secret instead"),
	}, {
		Name:  "the public roots fit in a Secret, along with a trust store",
		Given: trust("secret: {name: trust}, additionalFormats: {pkcs12: {key: trust.p12}}", "useDefaultCAs: true"),
		Want:  wantPublished("create secrets trust"),
		Check: func(s *controllertest.Scene) {
			s.ExpectText(strings.Join(commonNames(s, s.Secret("trust").Data["ca.crt"]), "\n"), "ISRG Root X1")
		},
	}}).Run(t)
}

func TestSyncWritesTheTarget(t *testing.T) {
	const stores = toConfigMap + ", additionalFormats: {pkcs12: {key: p12, password: changeit}, jks: {key: jks}}"
	configMap := func(annotations, data string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: trust, annotations: {" + annotations + "}}, data: {" + data + "}}\n---\n"
	}
	first := inprocess.Object(objects.Bundle, "first", bundleSpec(toConfigMap, fromB))
	firstIsPublished := func(s *controllertest.Scene) { s.Must(s.Sync("bundles", "first").Err) }
	web := inprocess.Object(objects.Certificate, "web", controllertest.LeafSpec("web", "issuerRef: {name: a}"))

	table([]controllertest.Case{{
		Name:  "trust stores are written beside the PEM",
		Given: trust(stores, fromA, fromB),
		Want:  wantPublished(createTarget),
		Check: func(s *controllertest.Scene) {
			files := s.ConfigMap("trust").BinaryData
			roots, err := pkcs12.DecodeTrustStore(files["p12"], "changeit")
			s.Must(err)
			if len(roots) != 2 || !bytes.Contains(files["jks"], roots[0].Raw) || !bytes.Contains(files["jks"], roots[1].Raw) {
				s.T.Errorf("want the same two roots in both stores, and the PKCS#12 store has %d", len(roots))
			}
		},
	}, {
		Name:    "they are not rewritten without cause",
		Given:   trust(stores, fromA),
		Prepare: synced,
		Want:    controllertest.Want{Status: []string{ready}},
	}, {
		Name:    "they go with their fields",
		Given:   trust(stores, fromA),
		Prepare: steps(synced, apply(trust(toConfigMap, fromA))),
		Want:    wantPublished(updateTarget),
		Check: func(s *controllertest.Scene) {
			if left := len(s.ConfigMap("trust").BinaryData); left > 0 {
				s.T.Errorf("%d stores are left", left)
			}
		},
	}, {
		Name:    "a target that is overwritten is repaired",
		Given:   trust(toConfigMap, fromA),
		Prepare: steps(synced, apply(configMap("", "ca.crt: mine"))),
		Want:    controllertest.Want{Writes: []string{updateTarget}, Events: []string{published}, Status: []string{ready}},
		Check:   holds("a"),
	}, {
		Name:  "other keys of the target stay",
		Given: trust(toConfigMap, fromA) + configMap("", "other: kept"),
		Want:  wantPublished(updateTarget),
		Check: func(s *controllertest.Scene) { s.ExpectText(string(s.Published("trust", "other")), "kept") },
	}, {
		Name:  "someone else's roots are not overwritten",
		Given: trust(toConfigMap, fromA) + configMap("", "ca.crt: mine"),
		Want:  wantRefused("TargetNotOurs", "certlet.io/adopt=true"),
	}, {
		Name:  "with the adopt annotation they are",
		Given: trust(toConfigMap, fromA) + configMap("certlet.io/adopt: 'true'", "ca.crt: mine"),
		Want:  wantPublished(updateTarget),
		Check: holds("a"),
	}, {
		Name:    "another Bundle's target is not taken",
		Given:   trust(toConfigMap, fromA) + first,
		Prepare: firstIsPublished,
		Want:    wantRefused("TargetInUse", "Bundle/first already writes"),
	}, {
		Name:    "it is once that Bundle is deleted",
		Given:   trust(toConfigMap, fromA) + first,
		Prepare: steps(firstIsPublished, func(s *controllertest.Scene) { s.RemoveObject(objects.Bundle, "first") }),
		Want:    wantPublished(updateTarget),
		Check:   holds("a"),
	}, {
		Name:  "one of certlet's objects is no target",
		Given: trust("configMap: {name: web.certificate, key: spec}", fromA) + web,
		Want:  wantRefused("TargetNotOurs", "one of certlet's objects"),
	}, {
		Name:    "a Certificate's key is no target",
		Given:   trust("secret: {name: web, key: tls.key}", fromA) + web,
		Prepare: func(s *controllertest.Scene) { s.Settle("certificates") },
		Want:    wantRefused("TargetInUse", "Certificate/web already writes"),
	}, {
		Name:    "a target that cannot be written is an error",
		Given:   trust(toConfigMap, fromA),
		Prepare: func(s *controllertest.Scene) { s.BreakRequests("create", "configmaps") },
		Want: controllertest.Want{
			Error:  controllertest.Broken,
			Writes: []string{createTarget + ": 500", writeStatus},
			Events: []string{"Warning RequestFailed"},
			Status: []string{"Ready=False RequestFailed"},
		},
	}, {
		Name:    "the target of a deleted Bundle is left alone",
		Given:   trust(toConfigMap, fromA),
		Prepare: steps(synced, func(s *controllertest.Scene) { s.RemoveObject(objects.Bundle, "trust") }),
		Check:   holds("a"),
	}}).Run(t)
}

func TestSyncPublishesCRLs(t *testing.T) {
	const withCRL = toConfigMap + ", additionalFormats: {crl: {key: ca.crl}}"
	hasFreshCRLOfA := func(s *controllertest.Scene) {
		s.T.Helper()
		lists := pki.DecodeCRLs(s.Published("trust", "ca.crl"))
		if len(lists) != 1 {
			s.T.Fatalf("%d CRLs are published", len(lists))
		}
		s.Must(lists[0].CheckSignatureFrom(s.KeyPair("a").Leaf))
		expiry := s.Object(objects.Bundle, "trust").Status().CRLExpiry
		if time.Since(lists[0].ThisUpdate) > time.Hour || !expiry.Equal(lists[0].NextUpdate) {
			s.T.Errorf("the CRL lasts from %s to %s, and by the status until %s", lists[0].ThisUpdate, lists[0].NextUpdate, expiry)
		}
	}
	warned := func(reason string) controllertest.Want {
		want := wantPublishedWithWarning(createTarget, reason)
		slices.Reverse(want.Status)
		return want
	}
	issuerB := inprocess.Object(objects.Issuer, "b", "ca: {secretName: b}")

	table([]controllertest.Case{{
		Name:  "an Issuer's CRL is published with its root",
		Given: trust(withCRL, "issuer: a"),
		Want:  wantPublished(createTarget),
		Check: hasFreshCRLOfA,
	}, {
		Name:    "it is left alone for six days",
		Given:   trust(withCRL, "issuer: a"),
		Prepare: steps(synced, pass(6*day)),
		Want:    controllertest.Want{Status: []string{ready}, Wake: day - time.Minute},
	}, {
		Name:    "after a week it is renewed",
		Given:   trust(withCRL, "issuer: a"),
		Prepare: steps(synced, pass(7*day)),
		Want:    wantPublished(updateTarget),
		Check:   hasFreshCRLOfA,
	}, {
		Name:  "two Issuers on one CA share one CRL",
		Given: trust(withCRL, "issuer: a", "issuer: twin") + inprocess.Object(objects.Issuer, "twin", "ca: {secretName: a}"),
		Want:  wantPublished(createTarget),
		Check: hasFreshCRLOfA,
	}, {
		Name:  "a CA that may not sign CRLs holds up neither the roots nor the other CRLs",
		Given: trust(withCRL, "issuer: a", "issuer: b") + issuerB,
		Prepare: func(s *controllertest.Scene) {
			template := controllertest.CATemplate("b", year)
			template.KeyUsage = x509.KeyUsageCertSign
			s.PutForeign("b", s.Certify(template, nil, nil))
		},
		Want:  warned("CannotRevoke"),
		Check: steps(holds("a", "b"), hasFreshCRLOfA, says("the CRL of Issuer b is missing")),
	}, {
		Name:  "an intermediate's root that has no CRL is named",
		Given: trust(withCRL, "issuer: a"),
		Prepare: func(s *controllertest.Scene) {
			root := s.ForeignRoot("root", year)
			s.PutForeign("a", s.Certify(controllertest.CATemplate("a", year), nil, &root))
			s.PutSecretData("a", map[string][]byte{"ca.crt": root.PEM()})
		},
		Want:  warned("CRLMissing"),
		Check: steps(holds("root"), hasFreshCRLOfA, says("CRLMissing", "CN=root")),
	}}).Run(t)
}
