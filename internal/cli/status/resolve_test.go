package status

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
)

func TestResolve(t *testing.T) {
	all := Objects{}
	for typed, spec := range map[string]string{
		"certificate/web":   "{secretName: web-tls, dnsNames: [a.test]}",
		"certificate/other": "{secretName: web, dnsNames: [a.test]}",
		"certificate/root":  "{secretName: corp-ca, commonName: Corp, isCA: true}",
		"issuer/corp":       "ca: {secretName: corp-ca}",
		"issuer/one":        "ca: {secretName: shared}",
		"issuer/two":        "ca: {secretName: shared}",
		"issuer/self":       "selfSigned: {}",
	} {
		id := objects.ParseID(typed, "")
		all[id] = objects.FromConfigMap(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: id.ConfigMapName(), Labels: map[string]string{names.KindLabel: string(id.Kind)}},
			Data:       map[string]string{names.SpecKey: spec},
		})
	}

	for _, c := range []struct {
		argument string
		kind     objects.Kind
		want     string
	}{
		{"web", objects.Certificate, "Certificate/web"},
		{"web.certificate", objects.Certificate, "Certificate/web"},
		{" Web-TLS ", objects.Certificate, "Certificate/web"},
		{"secret/web", objects.Certificate, "Certificate/other"},
		{"corp-ca", objects.Certificate, "Certificate/root"},
		{"corp-ca", objects.Issuer, "Issuer/corp"},
		{"secrets/corp-ca", objects.Issuer, "Issuer/corp"},
		{"shared", objects.Issuer, "both Issuer/one and Issuer/two use the Secret shared"},
		{"issuer/corp", objects.Certificate, "Issuer/corp is not a Certificate"},
		{"web-tls", objects.Issuer, "Certificate/web is not an Issuer"},
		{"secret/absent", objects.Issuer, "no Issuer names the Secret absent"},
		{"issuer/corp-ca", objects.Issuer, "there is no Issuer/corp-ca"},
		{"wep", objects.Certificate, "there is no Certificate/wep; did you mean web?"},
		{"", objects.Issuer, "there is no Issuer/"},
	} {
		obj, err := all.Resolve(c.argument, c.kind)
		var got string
		if err != nil {
			got = err.Error()
		} else {
			got = obj.ID.String()
		}
		if got != c.want && (err == nil || !strings.HasPrefix(got, c.want) || !strings.Contains(c.want, " ")) {
			t.Errorf("%q as %s: got %q, want %q", c.argument, c.kind, got, c.want)
		}
	}
}
