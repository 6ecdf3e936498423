package services_test

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/inprocess"
)

func service(annotations string) string {
	return "{apiVersion: v1, kind: Service, metadata: {name: web, annotations: {" + annotations + "}}, spec: {ports: [{port: 443}]}}\n---\n"
}

const asks = "certlet.io/serving-cert-secret: web-tls"

func withExtraNames(list string) string {
	return service(asks + ", certlet.io/extra-names: '" + list + "'")
}

// isFor checks the DNS names of the Certificate web-tls, followed by its IP addresses.
func isFor(want ...string) func(*controllertest.Scene) {
	return func(s *controllertest.Scene) {
		stored := s.Object(objects.Certificate, "web-tls").Certificate
		if got := slices.Concat(stored.DNSNames, stored.IPAddresses); !slices.Equal(got, want) {
			s.T.Errorf("the names are %q, want %q", got, want)
		}
	}
}

func invalid(text string) controllertest.Want {
	return controllertest.Want{Problem: "InvalidAnnotation", Error: text, Events: []string{"Warning InvalidAnnotation"}}
}

// syncedThen has the Service's Certificate made, and then applies a change.
func syncedThen(manifests string) func(*controllertest.Scene) {
	return func(s *controllertest.Scene) {
		s.Must(s.Sync("services", "web").Err)
		s.Apply(manifests)
	}
}

func TestSync(t *testing.T) {
	const longName = "web.team.svc.example.internal"
	written := []string{"Normal CertificateWritten"}
	created := controllertest.Want{Writes: []string{"create configmaps web-tls.certificate"}, Events: written}
	hasItsOwnNames := isFor("web", "web.team", "web.team.svc", longName)
	controllertest.Table{
		Controller: "services",
		Flags:      []string{"--cluster-domain=example.internal"},
		Key:        "web",
		Cases: []controllertest.Case{{
			Name:  "a Service that does not ask is left alone",
			Given: service(""),
		}, {
			Name:  "a Service that asks gets a Certificate for its names",
			Given: service(asks),
			Want:  created,
			Check: hasItsOwnNames,
		}, {
			Name:  "a headless Service also gets the names of its pods",
			Given: strings.Replace(service(asks), "ports:", "clusterIP: None, ports:", 1),
			Want:  created,
			Check: isFor("web", "web.team", "web.team.svc", longName, "*.web", "*.web.team", "*.web.team.svc", "*."+longName),
		}, {
			Name:    "the names follow the cluster domain, however that is spelt",
			Flags:   []string{"--cluster-domain=Other.Example."},
			Given:   service(asks),
			Prepare: func(s *controllertest.Scene) { s.Settle("services", "--cluster-domain=cozy.local") },
			Want:    controllertest.Want{Writes: []string{"patch configmaps web-tls.certificate"}, Events: written},
			Check:   isFor("web", "web.team", "web.team.svc", "web.team.svc.other.example"),
		}, {
			Name:  "extra names and addresses are added, however they are spelt",
			Given: withExtraNames("DB.example.com., 192.0.2.1,"),
			Want:  created,
			Check: isFor("web", "web.team", "web.team.svc", longName, "db.example.com", "192.0.2.1"),
		}, {
			Name:  "extra names are reported if the Service does not ask",
			Given: service("certlet.io/extra-names: db.example.com"),
			Want:  invalid("has no effect without"),
		}, {
			Name:    "an extra name with a port does not cost the Certificate",
			Given:   service(asks),
			Prepare: syncedThen(withExtraNames("db.example.com:5432")),
			Want:    invalid("no scheme or port"),
			Check:   hasItsOwnNames,
		}, {
			Name:    "a mistake in certificate-spec does not cost the Certificate",
			Given:   service(asks),
			Prepare: syncedThen(service(asks + ", certlet.io/certificate-spec: 'durration: 2d'")),
			Want:    invalid("did you mean duration?"),
			Check:   hasItsOwnNames,
		}, {
			Name:    "a name that no Secret can have does not cost the Certificate",
			Given:   service(asks),
			Prepare: syncedThen(service("certlet.io/serving-cert-secret: web_tls")),
			Want:    invalid("web_tls"),
			Check:   hasItsOwnNames,
		}, {
			Name:    "a second Service cannot take the first one's Secret",
			Key:     "copy",
			Given:   service(asks),
			Prepare: syncedThen(strings.Replace(service(asks), "name: web,", "name: copy,", 1)),
			Want:    controllertest.Want{Problem: "SecretInUse", Error: "Service/web", Events: []string{"Warning SecretInUse"}},
			Check:   hasItsOwnNames,
		}, {
			Name:    "a second sync writes nothing",
			Given:   service(asks),
			Prepare: syncedThen(service(asks)),
		}, {
			Name:    "another Secret replaces the Certificate",
			Given:   service(asks),
			Prepare: syncedThen(service("certlet.io/serving-cert-secret: other-tls")),
			Want: controllertest.Want{
				Writes: []string{"create configmaps other-tls.certificate", "delete configmaps web-tls.certificate"},
				Events: []string{"Normal CertificateWritten"},
			},
		}, {
			Name:    "the Certificate goes with the annotation",
			Given:   service(asks),
			Prepare: syncedThen(service("")),
			Want:    controllertest.Want{Writes: []string{"delete configmaps web-tls.certificate"}},
		}, {
			Name:    "a misspelt annotation does not cost the Certificate",
			Given:   service(asks),
			Prepare: syncedThen(service("certlet.io/serving-cert-secrt: web-tls")),
			Want:    controllertest.Want{Problem: "InvalidAnnotation", Events: []string{"Warning InvalidAnnotation"}},
		}, {
			Name:  "a misspelt Issuer annotation does not select the built-in CA",
			Given: service(asks + ", certlet.io/isuer: corp"),
			Want:  invalid("did you mean certlet.io/issuer?"),
		}, {
			Name:    "a guess at the Issuer annotation does not move the Certificate to the built-in CA",
			Given:   service(asks + ", certlet.io/issuer: corp"),
			Prepare: syncedThen(service(asks + ", certlet.io/isuer-name: corp")),
			Want:    invalid("does not read the annotation certlet.io/isuer-name"),
		}, {
			Name:    "a misspelt extra-names annotation does not cost the names",
			Given:   withExtraNames("db.example.com"),
			Prepare: syncedThen(service(asks + ", certlet.io/extra-name: db.example.com")),
			Want:    invalid("did you mean certlet.io/extra-names?"),
			Check:   isFor("web", "web.team", "web.team.svc", longName, "db.example.com"),
		}, {
			Name:    "a misspelt certificate-spec annotation does not undo its fields",
			Given:   service(asks + ", certlet.io/certificate-spec: 'duration: 2d'"),
			Prepare: syncedThen(service(asks + ", Certlet.io/Certificate-Spec: 'duration: 2d'")),
			Want:    invalid("did you mean certlet.io/certificate-spec?"),
		}, {
			Name:  "an annotation that is meant for pods is reported, and does not stop the Certificate",
			Given: service(asks + ", certlet.io/identity: 'true'"),
			Want: controllertest.Want{
				Problem: "InvalidAnnotation", Error: "certlet.io/identity",
				Writes: created.Writes, Events: []string{"Normal CertificateWritten", "Warning InvalidAnnotation"},
			},
		}, {
			Name:  "a Certificate that is orphaned is deleted",
			Given: service(asks),
			Prepare: func(s *controllertest.Scene) {
				s.Must(s.Sync("services", "web").Err)
				orphan := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}
				s.Must(s.Client.CoreV1().Services(controllertest.Namespace).Delete(s.Context(), "web", orphan))
			},
			Want: controllertest.Want{Writes: []string{"delete configmaps web-tls.certificate"}},
		}, {
			Name:  "a user's Certificate is not taken over",
			Given: service(asks) + inprocess.Object(objects.Certificate, "web-tls", "{secretName: web-tls, dnsNames: [shop.example]}"),
			Want:  controllertest.Want{Problem: "SecretInUse", Events: []string{"Warning SecretInUse"}},
		}},
	}.Run(t)
}
