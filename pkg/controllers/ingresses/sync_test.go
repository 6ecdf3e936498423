package ingresses_test

import (
	"slices"
	"testing"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/testing/controllertest"
)

const asks = "certlet.io/issuer: corp"

func ingress(annotations, tls string) string {
	return "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: site, annotations: {" + annotations + "}}, " +
		"spec: {rules: [host: a.test], tls: [" + tls + "]}}\n---\n"
}

const oneHost = "{secretName: site, hosts: [a.test]}"

// syncedThen has the Ingress's Certificates made, and then applies a change.
func syncedThen(manifests string) func(*controllertest.Scene) {
	return func(s *controllertest.Scene) {
		s.Must(s.Sync("ingresses", "site").Err)
		s.Apply(manifests)
	}
}

// isFor checks the Issuer and the DNS names of the Certificate site.
func isFor(issuer string, hosts ...string) func(*controllertest.Scene) {
	return func(s *controllertest.Scene) {
		got := s.Object(objects.Certificate, "site").Certificate
		if got.IssuerRef.Name != issuer || !slices.Equal(got.DNSNames, hosts) {
			s.T.Errorf("the Certificate is from %s for %q, want from %s for %q", got.IssuerRef.Name, got.DNSNames, issuer, hosts)
		}
	}
}

func TestSync(t *testing.T) {
	const written = "Normal CertificateWritten"
	created := controllertest.Want{Writes: []string{"create configmaps site.certificate"}, Events: []string{written}}
	rewritten := controllertest.Want{Writes: []string{"patch configmaps site.certificate"}, Events: []string{written}}
	controllertest.Table{
		Controller: "ingresses",
		Key:        "site",
		Cases: []controllertest.Case{{
			Name:  "an Ingress that does not ask is left alone",
			Given: ingress("", oneHost),
		}, {
			Name:  "entries for one Secret share a Certificate",
			Given: ingress(asks, oneHost+", {secretName: site, hosts: [b.test, a.test]}"),
			Want:  created,
			Check: isFor("corp", "a.test", "b.test"),
		}, {
			Name:  "each Secret gets a Certificate",
			Given: ingress(asks, oneHost+", {secretName: other, hosts: [b.test]}"),
			Want: controllertest.Want{
				Writes: []string{"create configmaps site.certificate", "create configmaps other.certificate"},
				Events: []string{written, written},
			},
			Check: isFor("corp", "a.test"),
		}, {
			Name:    "a second sync writes nothing",
			Given:   ingress(asks, oneHost),
			Prepare: syncedThen(ingress(asks, oneHost)),
		}, {
			Name:    "a typo in cert-manager's annotation does not cost the Certificate",
			Flags:   []string{"--cert-manager-annotations"},
			Given:   ingress("cert-manager.io/cluster-issuer: corp", oneHost),
			Prepare: syncedThen(ingress("cert-manager.io/clusterissuer: corp", oneHost)),
			Want: controllertest.Want{
				Problem: "InvalidAnnotation", Error: "did you mean cert-manager.io/cluster-issuer?", Events: []string{"Warning InvalidAnnotation"},
			},
			Check: isFor("corp", "a.test"),
		}, {
			Name:    "the Certificate follows the hosts",
			Given:   ingress(asks, oneHost),
			Prepare: syncedThen(ingress(asks, "{secretName: site, hosts: [d.test]}")),
			Want:    rewritten,
			Check:   isFor("corp", "d.test"),
		}, {
			Name:    "the Certificate follows the Issuer",
			Given:   ingress(asks, oneHost),
			Prepare: syncedThen(ingress("certlet.io/issuer: public", oneHost)),
			Want:    rewritten,
			Check:   isFor("public", "a.test"),
		}, {
			Name:  "an entry without a Secret is reported, and the others are served",
			Given: ingress(asks, oneHost+", {hosts: [c.test]}"),
			Want: controllertest.Want{
				Problem: "NoCertificate",
				Error:   "spec.tls[1] needs both hosts and secretName",
				Writes:  created.Writes,
				Events:  []string{written, "Warning NoCertificate"},
			},
			Check: isFor("corp", "a.test"),
		}, {
			Name:  "an Ingress without TLS is told what to add",
			Given: ingress(asks, ""),
			Want:  controllertest.Want{Problem: "NoCertificate", Error: "add spec.tls", Events: []string{"Warning NoCertificate"}},
		}, {
			Name:    "an entry that loses its hosts keeps its Certificate",
			Given:   ingress(asks, oneHost),
			Prepare: syncedThen(ingress(asks, "{secretName: site}")),
			Want:    controllertest.Want{Problem: "NoCertificate", Events: []string{"Warning NoCertificate"}},
			Check:   isFor("corp", "a.test"),
		}, {
			Name:    "a mistake in certificate-spec deletes no Certificate",
			Given:   ingress(asks, oneHost),
			Prepare: syncedThen(ingress(asks+", certlet.io/certificate-spec: 'durration: 2d'", "{secretName: next, hosts: [a.test]}")),
			Want: controllertest.Want{
				Problem: "InvalidAnnotation",
				Error:   "did you mean duration?",
				Events:  []string{"Warning InvalidAnnotation"},
			},
		}, {
			Name:  "extra-names is reported and ignored",
			Given: ingress(asks+", certlet.io/extra-names: b.test", oneHost),
			Want: controllertest.Want{
				Problem: "InvalidAnnotation",
				Error:   "is read only on a Service",
				Writes:  created.Writes,
				Events:  []string{written, "Warning InvalidAnnotation"},
			},
			Check: isFor("corp", "a.test"),
		}, {
			Name:  "cert-manager's annotation is ignored by default",
			Given: ingress("cert-manager.io/issuer: corp", oneHost),
		}, {
			Name:  "cert-manager's annotation asks with --cert-manager-compat",
			Flags: []string{"--cert-manager-compat"},
			Given: ingress("cert-manager.io/issuer: corp", oneHost),
			Want:  created,
			Check: isFor("corp", "a.test"),
		}, {
			Name:    "the Certificate goes with the annotation",
			Given:   ingress(asks, oneHost),
			Prepare: syncedThen(ingress("", oneHost)),
			Want:    controllertest.Want{Writes: []string{"delete configmaps site.certificate"}},
		}, {
			Name:  "the old Certificate stays if the new one cannot be written",
			Given: ingress(asks, oneHost),
			Prepare: func(s *controllertest.Scene) {
				syncedThen(ingress(asks, "{secretName: next, hosts: [a.test]}"))(s)
				s.BreakRequests("create", "configmaps")
			},
			Want: controllertest.Want{
				Error:  controllertest.Broken,
				Writes: []string{"create configmaps next.certificate: 500"},
				Events: []string{"Warning RequestFailed"},
			},
		}},
	}.Run(t)
}
