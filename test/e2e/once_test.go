package e2e

import (
	"strings"
	"testing"

	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

func TestOnceAsAChartsHook(t *testing.T) {
	team := newTenant(t)
	hook := func(weight string) string {
		return "annotations: {helm.sh/hook: 'pre-install,pre-upgrade', helm.sh/hook-weight: '" + weight + "'}"
	}
	installation := team.Certlet("manifests", "--once", "--image="+current.Name, "--controllers=issuers,certificates")
	var hooks strings.Builder
	for document := range strings.SplitSeq(installation, "---\n") {
		weight := "0"
		if strings.Contains(document, "\nkind: Job\n") {
			weight = "1"
		}
		hooks.WriteString("---\n" + strings.Replace(document, "\nmetadata:\n", "\nmetadata:\n  "+hook(weight)+"\n", 1))
	}
	team.File("app/Chart.yaml", []byte("{apiVersion: v2, name: app, version: 1.0.0}"))
	team.File("app/templates/certlet.yaml", []byte(hooks.String()))
	team.File("app/templates/certificate.yaml", []byte(`
apiVersion: v1
kind: ConfigMap
metadata:
  name: web.certificate
  labels: {certlet.io/kind: Certificate}
  `+hook("0")+`
data:
  spec: |
    secretName: web-tls
    dnsNames: [{{ .Values.host }}]`))

	team.Exec(programs.Helm, "install", "app", "app", "--set=host=web.example.test", "--timeout=2m")
	team.Contains(team.logs("certlet"), "Ready: 2 of 2")
	pair := team.Pair("web-tls")
	team.Check(pair.Verify(team.Roots(), team.Now()))

	team.Exec(programs.Helm, "upgrade", "app", "app", "--set=host=web.example.test", "--timeout=2m")
	team.Kept(pair)

	// An object that is not Ready fails the upgrade, and costs no certificate.
	helm, err := programs.Helm.Path(t.Context())
	team.Check(err)
	if _, err := team.Try("", helm, "upgrade", "app", "app", "--set=host=web.example.test:443", "--timeout=2m"); err == nil {
		t.Error("the upgrade succeeded")
	}
	team.Contains(team.logs("certlet"), "Certificate/web is not ready (InvalidSpec)")
	team.Kept(pair)
}

func TestOnceOnASchedule(t *testing.T) {
	team := newTenant(t)
	team.Put("web.certificate", "secretName: web-tls\ndnsNames: [web.example.test]")
	team.Apply(team.Certlet("manifests", "--schedule=* * * * *", "--image="+current.Name, "--controllers=issuers,certificates"))
	for _, field := range []string{"lastScheduleTime", "lastSuccessfulTime"} {
		team.Eventually(func() error {
			return rig.Holds(team.Kubectl("get", "cronjob", "certlet", "-o", "jsonpath={.status}"), field)
		})
	}
	team.Check(team.Pair("web-tls").Verify(team.Roots(), team.Now()))
	team.Certlet("status")
}
