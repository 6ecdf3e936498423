package bundles

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

var now = time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRoot(name string, left time.Duration) *x509.Certificate {
	r := pki.Request{Subject: pkix.Name{CommonName: name}.ToRDNSequence(), Lifetime: pki.Backdate + left, IsCA: true}
	return must(r.SelfSign(must(pki.P256.Generate()), pki.URLs{}, now)).Cert
}

func TestWhatASourceAdds(t *testing.T) {
	a, b, expired := newRoot("a", time.Hour), newRoot("b", time.Second), newRoot("expired", 0)
	type certs = []*x509.Certificate
	for name, c := range map[string]struct {
		source            spec.BundleSource
		roots             pki.Roots
		want              certs
		warning, defaults string
	}{
		"a new root":      {roots: pki.Roots{Certificates: certs{b}}, want: certs{a, b}},
		"repeats":         {roots: pki.Roots{Certificates: certs{b, a, b}}, want: certs{a, b}},
		"an expired root": {roots: pki.Roots{Certificates: certs{expired}}, want: certs{a}, warning: `sources[3]: "CN=expired"`},
		"a key":           {roots: pki.Roots{LeftOut: []string{"a key"}}, want: certs{a}, warning: "sources[3]: a key"},
		"an expired default CA": {
			source: spec.BundleSource{UseDefaultCAs: new(true)}, roots: pki.Roots{Certificates: certs{expired}},
			want: certs{a}, defaults: `"CN=expired"`,
		},
	} {
		got := bundle{roots: certs{a}}
		got.add(3, c.source, c.roots, now)
		says := func(notes []string, want string) bool {
			return want == "" && len(notes) == 0 || want != "" && len(notes) == 1 && strings.HasPrefix(notes[0], want)
		}
		if !slices.Equal(got.roots, pki.Canonical(c.want)) || !says(got.warnings, c.warning) || !says(got.expiredDefaults, c.defaults) {
			t.Errorf("%s: got %d roots, %q and %q", name, len(got.roots), got.warnings, got.expiredDefaults)
		}
	}
}

func TestWhatGoesIntoTheTarget(t *testing.T) {
	root := newRoot("a", time.Hour)
	for _, c := range []struct {
		target string
		roots  int
		want   string
	}{
		{"configMap: {name: t}", 1, "ca.crt"},
		{"secret: {name: t, key: pem}, additionalFormats: {pkcs12: {key: p12}}", 1, "p12 pem"},
		{"secret: {name: t}, additionalFormats: {pkcs12: {key: p12, password: \U0001F512}}", 1, "InvalidPassword"},
		{"secret: {name: t}", 3000, "BundleTooLarge"},
	} {
		target := must(spec.ParseBundle("sources: [issuer: a]\ntarget: {" + c.target + "}")).Target
		roots := slices.Repeat([]*x509.Certificate{root}, c.roots)
		stores, err := encodeStores(roots, target)
		var data storage.Data
		if err == nil {
			data, err = encode(roots, nil, stores.files, target)
		}
		got := strings.Join(slices.Sorted(maps.Keys(data)), " ")
		if problem := controllers.AsProblem(err); problem != nil {
			got = problem.Reason
		}
		if got != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.target, got, err, c.want)
		}
	}
}

func TestThePublicRootsAreAllRead(t *testing.T) {
	if roots := must(publicRoots()); len(roots.Certificates) < 100 || len(roots.Notes()) > 0 {
		t.Errorf("got %d roots, and %q", len(roots.Certificates), roots.Notes())
	}
}
