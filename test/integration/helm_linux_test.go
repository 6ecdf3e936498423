package integration

import (
	"strings"
	"testing"

	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

// Elsewhere than on Linux, the notes reach only a terminal.
func TestHelmInstallsAChartThroughThePostRenderer(t *testing.T) {
	t.Parallel()
	for heading, helm := range map[string]programs.Program{"Helm 3": programs.Helm3, "Helm 4": programs.Helm} {
		t.Run(heading, func(t *testing.T) {
			team := rig.Parallel(t)
			withChart(team)
			team.Run()
			script := strings.TrimSpace(section(team, "gitops.md", heading)[0])
			team.Contains(shellWith(team, helm, script+" 2>&1"), "Certificate/shop-api: note: revisionHistoryLimit", "STATUS: deployed")
			team.Ready("shop-api.certificate", "shop-tls.certificate")
			api, site := team.Pair("shop-api"), team.Pair("shop-tls")
			team.Check(api.Verify(team.Secret("shop-ca").Data["tls.crt"], team.Now()))

			upgrade := script[strings.Index(script, "helm upgrade"):]
			shellWith(team, helm, upgrade+" --set=host=other.example.test")
			team.Check(team.Reissued(site).Leaf.VerifyHostname("other.example.test"))
			team.Kept(api)

			refusal := shellWith(team, helm, "! "+upgrade+" --set=issuer.selfSigned=null,issuer.venafi.zone=a 2>&1")
			team.Contains(refusal, "Issuer/shop-bootstrap: ", "could not be converted")
		})
	}
}
