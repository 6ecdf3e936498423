package spec

import (
	"fmt"
	"strings"
	"testing"
)

func TestTheCRLsOfABundle(t *testing.T) {
	for _, c := range []struct{ source, formats, want string }{
		{"issuer: a", "crl: {}", "ca.crl"},
		{"issuer: a", "crl: {key: revoked.pem}", "revoked.pem"},
		{"useDefaultCAs: true", "crl: {}", "there is none"},
		{"issuer: a", "crl: {key: ca.crt}", "also the key of the roots"},
		{"issuer: a", "crl: {key: a.p12}, pkcs12: {key: a.p12}", "also the key of the roots"},
		{"issuer: a", "crl: {key: a/b}", "target.additionalFormats.crl.key"},
	} {
		bundle, err := ParseBundle(fmt.Sprintf("sources: [%s]\ntarget: {secret: {name: t}, additionalFormats: {%s}}", c.source, c.formats))
		got := fmt.Sprint(err)
		if err == nil {
			got = bundle.Target.AdditionalFormats.CRL.Key
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s with %s: got %q, want %q", c.source, c.formats, got, c.want)
		}
	}
}
