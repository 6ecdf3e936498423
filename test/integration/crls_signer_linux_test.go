package integration

import (
	"syscall"
	"testing"

	"github.com/certlet/certlet/test/rig"
)

func TestAStandbyThatRevokesBuildsOnTheLatestList(t *testing.T) {
	platform := rig.Parallel(t)
	service := platform.SignerService()
	instance := platform.Install("--controllers=*,signer", service.Flag)
	first := instance.Start()
	caIssuer(platform, "corp", platform.CA("corp"))
	platform.Annotate("corp", "certlet.io/policy", everyTenant)
	crlBundle(platform, "corp")
	platform.Ready("certlet-signer.certificate")
	first.Stop()
	// Every call of the tenant's goes to the standby.
	instance.Args = nil
	leader := instance.Start()
	leader.AwaitLog(`"Leading"`)
	instance.Start("--controllers=*,signer", service.Flag)
	tenant, _ := newTenant(platform, service, "corp")
	tenantLeaf(tenant, "web")
	tenant.Ready("web.certificate")
	tenant.Certlet("revoke", "web")
	awaitCRLs(platform, 1, 1)

	platform.Check(leader.Signal(syscall.SIGSTOP))
	platform.DeleteSecret(listSecret(platform))
	tenant.Certlet("revoke", "web")
	platform.Check(leader.Signal(syscall.SIGCONT))
	awaitCRLs(platform, 1, 2)
}
