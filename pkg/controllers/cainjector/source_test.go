package cainjector

import (
	"testing"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/pkg/controllers"
)

func TestWhichSourceAnnotationsName(t *testing.T) {
	const certificate, secret, configMap = names.InjectFromAnnotation, names.InjectFromSecretAnnotation, names.InjectFromConfigMapAnnotation
	for _, c := range []struct {
		annotations map[string]string
		want        string
	}{
		{map[string]string{certificate: " team/web "}, "ca.crt of web (" + certificate + ")"},
		{map[string]string{secret: "team/web/tls.crt"}, "tls.crt of web (" + secret + ")"},
		{map[string]string{configMap: "team/trust", secret: ""}, "ca.crt of trust (" + configMap + ")"},
		{nil, "InvalidAnnotation"},
		{map[string]string{certificate: "team/web", secret: "team/web"}, "InvalidAnnotation"},
		{map[string]string{certificate: "team/web/tls.crt"}, "InvalidAnnotation"},
		{map[string]string{secret: "web"}, "InvalidAnnotation"},
		{map[string]string{secret: "team/Web"}, "InvalidAnnotation"},
		{map[string]string{secret: "other/web"}, "OtherNamespace"},
	} {
		from, err := parseSource(c.annotations, "team")
		got := from.String()
		if problem := controllers.AsProblem(err); problem != nil {
			got = problem.Reason
		}
		if got != c.want {
			t.Errorf("%v: got %q, want %q", c.annotations, got, c.want)
		}
	}
}
