package integration

import (
	"slices"
	"testing"

	"github.com/certlet/certlet/test/rig"
)

const servingCert = "certlet.io/serving-cert-secret"

func useServices(team *rig.Team) {
	team.Kubectl("create", "service", "clusterip", "shop", "--tcp=443")
	team.Kubectl("annotate", "service", "shop", servingCert+"=shop-tls")
	team.AwaitEvent("Normal CertificateWritten Service/shop")
	team.Kubectl("annotate", "service", "shop", "certlet.io/certificate-spec=duration: 2d")
	team.Eventually(func() error { return rig.Holds(team.ConfigMap("shop-tls.certificate").Data["spec"], "duration: 48h") })
	team.Kubectl("annotate", "service", "shop", servingCert+"-")
	team.NoConfigMap("shop-tls.certificate")
}

func TestServiceNamesFollowTheClusterDomain(t *testing.T) {
	team := rig.Parallel(t)
	certlet := team.Run("--cluster-domain=cozy.local")
	team.Kubectl("create", "service", "clusterip", "db", "--clusterip=None")
	team.Kubectl("annotate", "service", "db", servingCert+"=db-tls")

	pair, short := team.Pair("db-tls"), "db."+team.Namespace
	team.Check(team.Verify(pair, team.Roots()))
	for _, host := range []string{"db", short, short + ".svc", short + ".svc.cozy.local", "db-0." + short + ".svc.cozy.local"} {
		team.Check(pair.Leaf.VerifyHostname(host))
	}

	certlet.Restart("--cluster-domain=Other.Example.")
	names := team.Reissued(pair).Leaf.DNSNames
	if !slices.Contains(names, short+".svc.other.example") || slices.Contains(names, short+".svc.cozy.local") {
		t.Errorf("after the domain changed, the names are %v", names)
	}

	team.Kubectl("delete", "service", "db")
	team.NoConfigMap("db-tls.certificate")
	team.Pair("db-tls")
}

func TestABadServiceAnnotationCostsNoCertificate(t *testing.T) {
	team := rig.Parallel(t)
	team.Run()
	for _, name := range []string{"web", "copy"} {
		team.Kubectl("create", "service", "clusterip", name, "--tcp=443")
		team.Kubectl("annotate", "service", name, servingCert+"=web-tls")
		team.Ready("web-tls.certificate")
	}
	pair := team.Pair("web-tls")
	team.AwaitEvent("Warning SecretInUse Service/copy", "Service/web")

	team.Kubectl("annotate", "service", "web", "certlet.io/certificate-spec=durration: 2d")
	team.AwaitEvent("Warning InvalidAnnotation Service/web", "did you mean duration?")
	team.Kubectl("annotate", "--overwrite", "service", "web", "certlet.io/certificate-spec-", servingCert+"=web_tls")
	team.AwaitEvent("Warning InvalidAnnotation Service/web", "web_tls")
	team.Contains(team.Fails("renew", "web"), "did you mean web-tls?")
	team.Contains(team.ConfigMap("web-tls.certificate").Annotations["certlet.io/derived-from"], "Service/web")
	team.Kept(pair)
}

func TestExtraNamesOfAService(t *testing.T) {
	team := rig.Parallel(t)
	team.Run()
	extra := func(value string) {
		team.Kubectl("annotate", "--overwrite", "service", "db", "certlet.io/extra-names="+value)
	}
	team.Kubectl("create", "service", "clusterip", "db", "--tcp=5432")
	extra("DB.example.com., 192.0.2.1,")
	team.AwaitEvent("Warning InvalidAnnotation Service/db", "has no effect without")
	team.Kubectl("annotate", "service", "db", servingCert+"=db-tls")
	pair := team.Pair("db-tls")
	for _, host := range []string{"db." + team.Namespace + ".svc", "db.example.com", "192.0.2.1"} {
		team.Check(pair.Leaf.VerifyHostname(host))
	}

	extra("db.example.com:5432")
	team.AwaitEvent("Warning InvalidAnnotation Service/db", "no scheme or port")
	team.Contains(team.Fails("status", "service/db"), "certlet.io/extra-names", "db.example.com:5432")

	// Unlike the Service's short names, an extra one is not left out.
	team.Annotate("certlet-ca", "certlet.io/policy", `[{dnsNames: ["**.{namespace}.svc", "*.example.com"]}]`)
	team.Await("db-tls.certificate", "192.0.2.1", "will not be renewed")
	extra("db.example.org")
	team.NotReady("db-tls.certificate", "db.example.org")
	team.Kept(pair)
}
