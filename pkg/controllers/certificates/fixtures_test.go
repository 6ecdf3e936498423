package certificates_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/inprocess"
	"github.com/certlet/certlet/internal/testing/memoryapi"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

// These are the writes of a sync.
const (
	createSecret = "create secrets web"
	updateSecret = "update secrets web"
	writeStatus  = "patch configmaps web.certificate"
)

const (
	ready        = "Ready=True Ready"
	issued       = "Normal Issued"
	becameReady  = "Normal Ready"
	fromCorp     = "issuerRef: {name: corp}"
	fromSelf     = "issuerRef: {name: self}"
	policyKey    = "certlet.io/policy"
	requestKey   = "certlet.io/request"
	adoptKey     = "certlet.io/adopt"
	keepsItsKey  = "{secretName: web, dnsNames: [web.example], privateKey: {algorithm: ECDSA, rotationPolicy: Never}, " + fromCorp + "}"
	selfSignedCA = "{secretName: web, commonName: root, isCA: true, privateKey: {algorithm: ECDSA}, " + fromSelf + "}"
)

// step is a part of a case's preparation, or of its check.
type step = func(*controllertest.Scene)

var steps = controllertest.Steps

// table syncs the Certificate web. Each case starts with the ca Issuer corp and the selfSigned Issuer self.
func table(cases []controllertest.Case) controllertest.Table {
	for i := range cases {
		c := &cases[i]
		c.Given += inprocess.Object(objects.Issuer, "corp", "ca: {secretName: corp}")
		c.Given += inprocess.Object(objects.Issuer, "self", "selfSigned: {}")
		if c.Prepare == nil {
			c.Prepare = newCA(10 * year)
		} else {
			c.Prepare = steps(newCA(10*year), c.Prepare)
		}
	}
	return controllertest.Table{Controller: "certificates", Kind: objects.Certificate, Key: "web", OmitRecords: true, Cases: cases}
}

func webSpec(fields ...string) string { return controllertest.LeafSpec("web", fields...) }
func webWith(spec string) string      { return inprocess.Object(objects.Certificate, "web", spec) }

// web returns the manifest of a Certificate from corp.
func web(fields ...string) string { return webWith(webSpec(append(fields, fromCorp)...)) }

func newCA(life time.Duration) step {
	return func(s *controllertest.Scene) { s.PutForeign("corp", s.ForeignRoot("corp", life)) }
}

func synced(s *controllertest.Scene) {
	s.T.Helper()
	s.Must(s.Sync("certificates", "web").Err)
}

// attempted runs a sync that must fail.
func attempted(s *controllertest.Scene) {
	s.T.Helper()
	if s.Sync("certificates", "web").Err == nil {
		s.T.Fatal("the sync succeeded")
	}
}

func apply(manifests string) step { return func(s *controllertest.Scene) { s.Apply(manifests) } }
func pass(d time.Duration) step   { return func(*controllertest.Scene) { time.Sleep(d) } }

func annotate(secret, key, value string) step {
	return func(s *controllertest.Scene) { s.AnnotateSecret(secret, key, value) }
}

func setKey(secret, key, value string) step {
	return func(s *controllertest.Scene) { s.PutSecretData(secret, map[string][]byte{key: []byte(value)}) }
}

func removeSecret(name string) step { return func(s *controllertest.Scene) { s.RemoveSecret(name) } }

func removeObject(kind objects.Kind, name string) step {
	return func(s *controllertest.Scene) { s.RemoveObject(kind, name) }
}

// breakWritesTo answers every later write of one object with the status 500.
func breakWritesTo(name string) step {
	return func(s *controllertest.Scene) {
		s.API.SetHook(func(_ context.Context, request memoryapi.Request, _ func() int) error {
			if request.IsWrite() && request.Name == name {
				return apierrors.NewInternalError(errors.New(controllertest.Broken))
			}
			return nil
		})
	}
}

// wantIssued is a sync that stores a new certificate with the given write.
func wantIssued(write string) controllertest.Want {
	return controllertest.Want{Writes: []string{write, writeStatus}, Events: []string{issued}, Status: []string{ready}}
}

// wantNothing is a sync of a Certificate that is Ready already.
func wantNothing() controllertest.Want { return controllertest.Want{Status: []string{ready}} }

// wantRefused is a sync that leaves the Secret alone, and says why the Certificate is not Ready.
func wantRefused(reason, message string) controllertest.Want {
	return controllertest.Want{
		Problem: reason, Error: message,
		Writes: []string{writeStatus}, Events: []string{"Warning " + reason}, Status: []string{"Ready=False " + reason},
	}
}

// wantDegraded is a sync that leaves the Secret alone, and warns of something.
func wantDegraded(reason string) controllertest.Want {
	return controllertest.Want{
		Writes: []string{writeStatus}, Events: []string{"Warning " + reason}, Status: []string{ready, "Degraded=True " + reason},
	}
}

// because checks the cause that the Event gives for a new certificate, and that the certificate works.
func because(cause string) step {
	return func(s *controllertest.Scene) {
		s.T.Helper()
		pair := s.KeyPair("web")
		s.Must(pair.Verify(pair.Roots()))
		s.ExpectEvent(issued, "because ", cause)
	}
}

func says(parts ...string) step {
	return func(s *controllertest.Scene) {
		s.T.Helper()
		s.ExpectCondition(objects.Certificate, "web", parts...)
	}
}

func sameCertificate(s *controllertest.Scene) {
	s.T.Helper()
	s.ExpectKept(s.KeyPairBefore("web"))
}

func sameKey(s *controllertest.Scene) {
	s.T.Helper()
	if before := s.KeyPairBefore("web"); !s.ExpectReissued(before).SameKey(before) {
		s.T.Error("the key has changed")
	}
}

func newKey(s *controllertest.Scene) {
	s.T.Helper()
	if s.KeyPair("web").SameKey(s.KeyPairBefore("web")) {
		s.T.Error("the key is the same as before")
	}
}

func signedBy(caSecret string) step {
	return func(s *controllertest.Scene) {
		s.T.Helper()
		s.Must(s.KeyPair("web").Verify(s.Secret(caSecret).Data["tls.crt"]))
	}
}

// hasKeys checks that the Secret has exactly these keys, along with tls.key, tls.crt and ca.crt.
func hasKeys(more ...string) step {
	return func(s *controllertest.Scene) {
		s.T.Helper()
		got := slices.Sorted(maps.Keys(s.Secret("web").Data))
		want := slices.Sorted(slices.Values(append(more, "tls.key", "tls.crt", "ca.crt")))
		if !slices.Equal(got, want) {
			s.T.Errorf("the Secret has the keys %q, want %q", got, want)
		}
	}
}
