package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/test/rig"
)

func TestStatusTakesNoOldAnnotationAtItsWord(t *testing.T) {
	team := rig.Parallel(t)
	// As certlet's ServiceAccount, status tries more than it may.
	team.Refusals = true
	team.Contains(team.Fails("status", "--wait", "--timeout=8s"), "no certlet leads")

	certlet := team.Run()
	issue(team, "web")
	issue(team, "blank")
	team.Put("trust.bundle", "sources: [issuer: certlet-ca]\ntarget: {configMap: {name: trust}}")
	team.Certlet("status", "--wait")
	team.Certlet("status", "--kubeconfig="+team.Kubeconfig("own", certlet.Config))

	certlet.Stop()
	team.Contains(team.Fails("status", "web"), "NoLeader", "no certlet leads")
	team.Contains(team.Fails("status", "--kubeconfig="+team.Kubeconfig("own", certlet.Config)), "no certlet leads")
	team.DeleteSecret("web")
	team.EditSecret("blank", func(s *corev1.Secret) { s.Data["tls.key"] = nil })
	team.Delete("trust")
	team.Contains(team.Fails("status", "web", "--wait", "--timeout=8s"), "Secret web does not exist", "no certlet leads")
	team.Contains(team.Fails("status", "blank"), "ResultMissing", "tls.key")
	team.Contains(team.Fails("status", "trust"), "ConfigMap trust does not exist")

	// A replica that is killed leaves its Lease to run out.
	certlet = certlet.Start(quickElection...)
	team.Certlet("status", "--wait")
	certlet.Kill()
	team.Eventually(func() error {
		out, _ := team.Try("", rig.Must(team.Binary()), "status")
		return rig.Holds(out, "NoLeader")
	})

	certlet.Start("--leader-elect=false")
	team.Contains(team.Shell("certlet status --wait 2>&1"), "whether it is running was not checked")
}

func TestStatusNeedsOnlyTheViewRole(t *testing.T) {
	team := rig.Parallel(t)
	team.Run()
	issue(team, "web")
	team.Kubectl("create", "rolebinding", "viewer", "--clusterrole=view", "--user=viewer")
	viewer := team.Kubeconfig("viewer", rig.Must(rig.Cluster.User("viewer")))
	team.Contains(team.Shell("until certlet status --kubeconfig="+viewer+" 2>&1; do sleep 0.1; done"), "web", "you may not read Secrets")
}

func TestStatusFindsWhatAUserMeans(t *testing.T) {
	team := rig.Parallel(t)
	team.Run()
	team.Put("api.certificate", "secretName: api-tls\ndnsNames: [api.test]\nprivateKey: {algorithm: ECDSA}")
	team.Kubectl("create", "service", "clusterip", "web", "--tcp=443")
	team.Kubectl("annotate", "service", "web", servingCert+"=web-tls")
	team.Certlet("status", "--wait")
	for name, want := range map[string]string{
		"certlet-ca": "Issuer/certlet-ca is ready", "api-tls": "Certificate/api is ready", "secret/api-tls": "Certificate/api is ready",
		"service/web": "Service/web is ready", "svc/web": "  Certificate/web-tls is ready", "web": "Service/web is ready",
	} {
		team.Contains(team.Certlet("status", name), want)
	}
	team.Contains(team.Fails("status", "secret/none"), "no object names the Secret none")
	team.Contains(team.Fails("status", "service/none"), "there is no Service none")

	for service, annotation := range map[string]string{"key": "certlet.io/serving-cert-secrets=a",
		"prefix": "cerlet.io/serving-cert-secret=b"} {
		team.Kubectl("create", "service", "clusterip", service, "--tcp=443")
		team.Kubectl("annotate", "service", service, annotation)
		team.AwaitEvent("Warning InvalidAnnotation Service/"+service, "did you mean certlet.io/serving-cert-secret?")
		team.Contains(team.Fails("status", "service/"+service), "InvalidAnnotation", "did you mean")
	}
	team.Kubectl("annotate", "service", "web", "certlet.io/certificate-spec=durration: 2d")
	team.Kubectl("create", "ingress", "plain", "--rule=a.test/=web:80", "--annotation=certlet.io/issuer=certlet-ca")
	team.Contains(team.Shell("(certlet status || true) | tr -s ' '"),
		"Service web false - - - InvalidAnnotation", "Service key false", "Ingress plain false - - - NoCertificate")
}

func TestStatusShowsWhyAServiceHasNotWhatItAsksFor(t *testing.T) {
	team := rig.Parallel(t)
	service := func(name string) {
		team.Kubectl("create", "service", "clusterip", name, "--tcp=443")
		team.Kubectl("annotate", "service", name, servingCert+"="+name)
	}
	awaitStatus := func(name string, parts ...string) {
		t.Helper()
		team.Eventually(func() error {
			out, err := team.Try("", rig.Must(team.Binary()), "status", "service/"+name)
			return rig.Holds(fmt.Sprint(out, err), parts...)
		})
	}
	service("web")
	awaitStatus("web", "kubectl describe -n "+team.Namespace+" services web")
	team.Run()
	awaitStatus("web", "Service/web is ready")

	team.Kubectl("patch", "configmap", "web.certificate", "-p", `{"immutable": true}`)
	team.Kubectl("annotate", "service", "web", "certlet.io/certificate-spec=duration: 2d")
	awaitStatus("web", "Service/web is not ready (RequestFailed)", "immutable")
	team.Kubectl("annotate", "service", "web", "certlet.io/certificate-spec-")
	team.Certlet("status", "service/web")

	lift := team.FillQuota(corev1.ResourceConfigMaps)
	service("db")
	awaitStatus("db", "Service/db is not ready (RequestFailed)", "exceeded quota")
	lift()
	awaitStatus("db", "Service/db is ready")

	// No write ends this one.
	hold(team, "configmap/db.certificate")
	team.Kubectl("annotate", "service", "db", servingCert+"=other", "--overwrite")
	awaitStatus("db", "Service/db is not ready (RequestFailed)", "example.com/hold")
	team.Kubectl("patch", "configmap", "db.certificate", "-p", `{"metadata": {"finalizers": null}}`)
	awaitStatus("db", "Service/db is ready")
}
