package integration

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"testing"

	"github.com/certlet/certlet/test/pebble"
	"github.com/certlet/certlet/test/rig"
)

// finish waits for a replica to exit by itself with this status, and returns all that it printed.
func finish(team *rig.Team, run *rig.Replica, want int) string {
	team.Helper()
	team.Eventually(func() error {
		if !run.Exited() {
			return errors.New("certlet still runs")
		}
		return nil
	})
	got, err := 0, run.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	}
	if got != want {
		team.Fatalf("exit status %d (%v), want %d", got, err, want)
	}
	return run.Log()
}

func TestOnceSettlesAllAndExits(t *testing.T) {
	team := rig.Parallel(t)
	internet := team.Internet(pebble.Config{})
	certlet := team.Install(slices.Concat(internet.Flags, []string{"--once", "--controllers=*,kubeconfigs", "--grantable-roles=view"})...)
	team.Put("public.certificate", "secretName: public\ndnsNames: [own.example.test, '*.w.example.test']\n"+
		internet.Issuer("public", ownIngress+", "+internet.RFC2136))
	team.Put("rsa.certificate", "secretName: rsa\ndnsNames: [rsa.example.test]")
	team.Put("brief.certificate", leaf("brief", "duration: 1h"))
	team.Put("ci.kubeconfig", "secretName: ci\nroles: [view]")
	team.Kubectl("create", "service", "clusterip", "db", "--clusterip=None")
	team.Kubectl("annotate", "service", "db", servingCert+"=db")

	// Its next run is months away.
	yearly := fmt.Sprintf("--schedule=0 0 1 %d *", team.Now().AddDate(0, 6, 0).Month())
	team.Contains(finish(team, certlet.Launch(yearly), 0), "Ready: 7 of 7", "Certificate/brief is ready (ExpiresBetweenRuns)")
	team.Check(team.Verify(team.Pair("public"), internet.Root()))
	internet.AwaitSwept("w.example.test")
	team.AwaitEvent("Issued", "rsa.certificate")
	team.Certlet("status")
	team.Kubectl("patch", "lease", "certlet", "--type=merge", "-p", `{"spec": {"renewTime": "2001-01-01T00:00:00.000000Z"}}`)
	team.Contains(team.Fails("status"), "has missed a run")

	// A renewal is finished too, though its Certificate is Ready all along. What only a user can mend holds nothing up.
	before := team.Pair("public")
	team.Annotate("public", "certlet.io/request", "renew")
	team.Put("lost.certificate", leaf("lost", "issuerRef: {name: nonesuch}"))
	team.Kubectl("annotate", "service", "db", "certlet.io/extra-names=db:5432")
	team.Contains(finish(team, certlet.Launch(), 2), "Ready: 7 of 9", "Certificate/lost is not ready", "Service/db is not ready")
	team.Reissued(before)
}

func TestOnceRespectsTheLease(t *testing.T) {
	team := rig.Parallel(t)
	daemon := team.Install("--controllers=issuers,certificates").Start()
	issue(team, "web")
	log := finish(team, daemon.Launch("--once"), 0)
	team.Contains(log, "Another certlet leads", "Ready: 2 of 2")

	team.Put("lost.certificate", leaf("lost", "issuerRef: {name: self}"))
	waiting := daemon.Launch("--once")
	interrupted := daemon.Start("--once")
	interrupted.Stop()
	team.Contains(finish(team, interrupted, 1), "stopped before all was settled")
	waiting.AwaitLog("Another certlet leads")
	if waiting.Leads() || rig.Holds(log, `"Leading"`) == nil {
		t.Error("a run led beside the daemon")
	}

	daemon.Stop()
	team.Contains(finish(team, waiting, 2), `"Leading"`, "Ready: 2 of 3")
}

func TestOnceWaitsForAFallbackButNotForASignerThatRefuses(t *testing.T) {
	platform := rig.Parallel(t)
	service := platform.SignerService()
	platform.Run("--controllers=*,signer", service.Flag)
	caIssuer(platform, "corp", platform.CA("corp"))
	platform.Annotate("corp", "certlet.io/policy", everyTenant)
	tenant, certlet := newTenant(platform, service, "corp")
	untilFollowed(tenant, func() error {
		return rig.Holds(tenant.Kubectl("get", "cm", "-l", "certlet.io/ready=true"), "shared.issuer")
	})
	certlet.Stop()

	tenant.Put("denied.certificate", leaf("denied", "issuerRef: {name: shared}"))
	tenant.Put("spare.certificate", leaf("spare", "issuerRef: {name: nonesuch}", "fallbackIssuerRef: {name: certlet-ca}"))
	tenant.Contains(finish(tenant, certlet.Launch("--once"), 2), "Certificate/denied is not ready (PolicyDenied)",
		"Certificate/spare is ready (FallbackInUse)")
}

func TestARunThatIsCutShortFailsThoughAllIsReady(t *testing.T) {
	team := rig.Parallel(t)
	internet, certlet := withACME(team)
	issue(team, "web", internet.Issuer("public", internet.RFC2136))
	certlet.Stop()

	internet.CA.Intercept(at(newOrder, hang))
	team.Annotate("web", "certlet.io/request", "renew")
	team.Contains(finish(team, certlet.Launch("--once", "--once-timeout=15s"), 2), "Ready: 2 of 2", "stopped after --once-timeout=15s")
}

func TestTheCronJobIsAccepted(t *testing.T) {
	team := rig.Parallel(t)
	team.Shell(`certlet manifests --schedule='17 */6 * * *' | kubectl apply -f -
kubectl create job first --from=cronjob/certlet`)
	team.Contains(team.Kubectl("get", "job", "first", "-o", "jsonpath={..args}"), "--once=true", "--schedule=17 */6 * * *")
}
