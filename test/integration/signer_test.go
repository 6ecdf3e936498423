package integration

import (
	"crypto/x509"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/test/pebble"
	"github.com/certlet/certlet/test/rig"
	"github.com/certlet/certlet/test/vault"
)

// newTenant returns a team whose certlet has the Issuer "shared". Its clock can be moved on to its next call.
func newTenant(platform *rig.Team, service *rig.SignerService, issuer string) (*rig.Team, *rig.Replica) {
	tenant := rig.New(platform.TB)
	tenant.Binary = rig.Testbed
	tenant.Kubectl("create", "serviceaccount", "signer-client")
	platform.Ready("certlet-signer.certificate")
	tenant.Put("shared.issuer", service.Remote(issuer))
	return tenant, tenant.Run("--issuer-service-accounts=signer-client")
}

// untilFollowed has the tenant ask again and again, until check passes.
func untilFollowed(tenant *rig.Team, check func() error) {
	tenant.Helper()
	tenant.Eventually(func() error {
		err := check()
		if err != nil {
			tenant.Advance(30 * time.Second)
			time.Sleep(300 * time.Millisecond)
		}
		return err
	})
}

func tenantLeaf(tenant *rig.Team, name string, more ...string) {
	tenant.Put(name+".certificate", fmt.Sprintf("secretName: %s\ndnsNames: [%[1]s.%s.example.test]\nprivateKey: {algorithm: ECDSA}\n"+
		"issuerRef: {name: shared}\n%s", name, tenant.Namespace, strings.Join(more, "\n")))
}

// takeTheSignersName shows that a user's Certificate of that name is left alone.
func takeTheSignersName(team *rig.Team) {
	team.Put("certlet-signer.certificate", leaf("mine"))
	team.AwaitEvent("Warning DuplicateName", "--signer-address")
	team.Delete("certlet-signer.certificate")
	awaitSpec(team, "certlet-signer.certificate", "127.0.0.1")
	team.Ready("certlet-signer.certificate")
}

const everyTenant = `[{namespaces: ["team-*"], dnsNames: ["**.{namespace}.example.test"]}]`

// useSigner is the duty. The Issuer is an ACME CA's, whose orders take every permission.
func useSigner(team *rig.Team) ([]string, func()) {
	internet, service := team.Internet(pebble.Config{}), team.SignerService()
	team.Binary = rig.Testbed
	return append(internet.Flags, service.Flag), func() {
		internet.Issuer("public", internet.RFC2136)
		team.Annotate("tsig", "certlet.io/policy", everyTenant)
		tenant, certlet := newTenant(team, service, "public")
		tenantLeaf(tenant, "web")
		first := tenant.Pair("web")
		tenant.Check(first.Verify(internet.Root(), time.Now()))
		tenant.Certlet("revoke", "web")
		tenant.NoSecret("certlet-order.")
		certlet.Stop()

		team.Put("certlet-signer.certificate", "secretName: certlet-signer-tls\ndnsNames: [edited.test]")
		awaitSpec(team, "certlet-signer.certificate", "127.0.0.1")
		takeTheSignersName(team)
		team.Advance(25 * time.Hour)
		internet.AwaitSwept("web." + tenant.Namespace + ".example.test")
	}
}

func TestTenantsShareACAWithinItsPolicy(t *testing.T) {
	platform := rig.Parallel(t)
	service := platform.SignerService()
	signer := platform.Run("--controllers=*,signer", service.Flag)
	standby := signer.Start()
	corp := platform.CA("corp")
	caIssuer(platform, "corp", corp)
	shop, certlet := newTenant(platform, service, "corp")
	other, _ := newTenant(platform, service, "corp")
	tenantLeaf(shop, "web")
	shop.NotReady("web.certificate", "IssuerNotReady", "lists namespace "+shop.Namespace)

	platform.Annotate("corp", "certlet.io/policy", fmt.Sprintf(`
- {dnsNames: ["**"]}
- {namespaces: [%s], dnsNames: ["**.{namespace}.example.test", "**.{namespace}.svc"], maxDuration: 30d}
- {namespaces: [%[1]s], dnsNames: ["**.{namespace}.example.test"], commonNames: [Shop CA], isCA: true}`, shop.Namespace))
	untilFollowed(shop, func() error { return rig.Holds(shop.Kubectl("get", "secrets"), "web") })
	shop.Await("web.certificate", "Ready=True")
	web := shop.Pair("web")
	shop.Check(shop.Verify(web, corp["tls.crt"]))
	other.NotReady("shared.issuer", "NamespaceNotListed")

	// What the policy cuts is said, and is no reason to ask again.
	shop.Kubectl("create", "service", "clusterip", "api", "--tcp=443")
	shop.Kubectl("annotate", "service", "api", "certlet.io/serving-cert-secret=api", "certlet.io/issuer=shared")
	shop.Await("api.certificate", "Ready=True", "cut the duration to 30d", "left out api, ")
	api := shop.Pair("api")
	if !slices.Equal(api.Leaf.DNSNames, []string{"api." + shop.Namespace + ".svc"}) {
		t.Errorf("the Service's names are %v", api.Leaf.DNSNames)
	}
	shop.Put("theirs.certificate", "secretName: theirs\nissuerRef: {name: shared}\ndnsNames: [web."+other.Namespace+".example.test]")
	shop.NotReady("theirs.certificate", "PolicyDenied", "the signer at", "web."+other.Namespace)
	tenantLeaf(shop, "web", "usages: [digital signature, client auth]")
	web = shop.Reissued(web)

	// An intermediate goes on without the signer, and only within its names.
	shop.Put("ca.certificate", "secretName: ca\nisCA: true\ncommonName: Shop CA\nissuerRef: {name: shared}\nprivateKey: {algorithm: ECDSA}")
	shop.Await("ca.certificate", "Ready=True", "name constraints")
	shop.Put("own.issuer", "ca: {secretName: ca}")
	shop.Certlet("revoke", "web")
	crlBundle(platform, "corp")
	awaitCRLs(platform, 1, 1).refuses(platform, web)
	platform.Contains(signer.Log()+standby.Log(), `requester="Certificate/`+shop.Namespace+`/web"`,
		`caller="system:serviceaccount:`+shop.Namespace+`:signer-client"`)
	if standby.Metric(`certlet_signing_requests_total{operation="sign",reason="OK"}`)+
		standby.Metric(`certlet_signing_requests_total{operation="describe",reason="OK"}`) == 0 {
		t.Error("the standby answered nothing")
	}
	// A backup has the account that only a flag names, for its policy, and never takes the place of another namespace's.
	shop.Kubectl("annotate", "serviceaccount", "signer-client", `certlet.io/policy=[]`)
	shop.Certlet("backup", "--file=backup.yaml")
	shop.Kubectl("annotate", "serviceaccount", "signer-client", "certlet.io/policy-")
	shop.Contains(string(shop.Read("backup.yaml")), "name: signer-client", "certlet-issuer.shared")
	other.Contains(other.Fails("backup", "--file="+filepath.Join(shop.Dir, "backup.yaml")), "backup of namespace "+shop.Namespace)

	signer.Stop()
	standby.Stop()
	certlet.Restart()
	shop.Put("inside.certificate", "secretName: inside\nissuerRef: {name: own}\ndnsNames: [a."+shop.Namespace+".example.test]")
	shop.Put("outside.certificate", "secretName: outside\nissuerRef: {name: own}\ndnsNames: [a.example.test]")
	shop.Check(shop.Verify(shop.Pair("inside"), corp["tls.crt"]))
	shop.NotReady("outside.certificate", "CannotSign")
	shop.NotReady("shared.issuer", "SignerUnreachable")
	shop.Ready("api.certificate", "ca.certificate")
	shop.Kept(api)
}

func TestATenantsOrderSurvivesRestartsOfBothSides(t *testing.T) {
	platform := rig.Parallel(t)
	internet, service := platform.Internet(pebble.Config{}), platform.SignerService()
	// With no one to present challenges, the order stays pending.
	instance := platform.Install(append(internet.Flags, "--controllers=*,signer", service.Flag)...)
	instance.Args = append(internet.Flags, service.Flag)
	signer := instance.Start("--controllers=*,signer,-challenges")
	internet.Issuer("public", internet.RFC2136)
	internet.Issuer("mixed", internet.RFC2136+", {http01: {ingress: {}}}")
	platform.Annotate("tsig", "certlet.io/policy", everyTenant)
	tenant, certlet := newTenant(platform, service, "public")
	tenant.Put("mixed.issuer", service.Remote("mixed"))
	tenantLeaf(tenant, "web")
	tenant.NotReady("web.certificate", "Ordering", "the challenges have yet to be presented")
	tenant.NotReady("mixed.issuer", "IssuerNotShareable", "http01")

	// A burst that the cache cannot have seen stops at the limit, and holds up no other tenant.
	greedy := rig.New(t)
	greedy.Kubectl("create", "serviceaccount", "client")
	caller := service.Caller(greedy.Token("client", signing.Audience(service.URL), nil))
	public := rig.Must(signing.Call[signing.Issuer](t.Context(), caller, signing.IssuerPath("public", signing.Describe), struct{}{}))
	var calls sync.WaitGroup
	for i := range 20 {
		host := fmt.Sprintf("%d.%s.example.test", i, greedy.Namespace)
		calls.Go(func() {
			_, _ = signing.Call[signing.Certificate](t.Context(), caller, signing.IssuerPath("public", signing.Sign), signing.SignRequest{
				Name: host, Signer: public.Signer, Spec: "{secretName: x, dnsNames: [" + host + "]}",
				CSR: rig.CSR(x509.CertificateRequest{DNSNames: []string{host}}),
			})
		})
	}
	calls.Wait()
	if pending := strings.Count(platform.Kubectl("get", "secrets"), "certlet-order."+greedy.Namespace+"."); pending != 10 {
		t.Errorf("a tenant has %d orders pending", pending)
	}

	certlet.Kill()
	signer.Restart("--controllers=*,signer")
	certlet.Start("--leader-elect=false")
	tenant.Check(tenant.Pair("web").Verify(internet.Root(), time.Now()))
	platform.NoSecret("certlet-challenge.")
	if orders := internet.Orders(); orders != 1+10 {
		t.Errorf("the CA got %d orders", orders)
	}
	if stored := platform.Kubectl("get", "secrets", "-o", "yaml"); strings.Contains(stored, "pending.key") {
		t.Error("the signer holds a key for the tenant's order")
	}
}

func TestTenantsShareVault(t *testing.T) {
	platform := rig.Parallel(t)
	v, service := vault.Start(platform), platform.SignerService()
	platform.Run("--controllers=*,signer", service.Flag).Start()
	v.Issuer("corp")
	platform.Annotate("corp-token", "certlet.io/policy", everyTenant)
	platform.Ready("corp.issuer")
	tenant, _ := newTenant(platform, service, "corp")
	tenantLeaf(tenant, "web")
	tenantLeaf(tenant, "api")
	tenant.Ready("web.certificate", "api.certificate")
	web := tenant.Pair("web")
	tenant.Check(web.Verify(web.Secret.Data["ca.crt"], time.Now()))
	tenant.Certlet("revoke", "web")
	if !v.Revoked(web.Leaf) {
		t.Error("Vault has not revoked the tenant's certificate")
	}
	// The platform has only the serial number of a tenant's certificate, by which Vault finds it.
	api := tenant.Pair("api")
	platform.Contains(platform.Fails("revoke", "--issuer=corp", "--serial=0A0B"), "Vault has no certificate with that serial number")
	platform.Certlet("revoke", "--issuer=corp", "--serial="+api.Leaf.SerialNumber.Text(16))
	if !v.Revoked(api.Leaf) {
		t.Error("Vault has not revoked the certificate with that serial number")
	}
	// A root that Vault has replaced stays while the tenant's leaves need it.
	tenant.Put("trust.bundle", "sources: [{issuer: shared}]\ntarget: {configMap: {name: trust, key: ca.crt}}")
	tenant.Ready("trust.bundle")
	v.Write("pki/root/generate/internal", vault.Params{"common_name": "next", "issuer_name": "next", "key_type": "ec", "ttl": "87600h"})
	v.Write("pki/config/issuers", vault.Params{"default": "next"})
	platform.Annotate("corp-token", "example.test/wake", "true")
	untilFollowed(tenant, func() error {
		if roots := len(rig.Certificates([]byte(tenant.ConfigMap("trust").Data["ca.crt"]))); roots != 2 {
			return fmt.Errorf("the Bundle has %d roots", roots)
		}
		return nil
	})

	putFrom(platform, "own", "issuerRef: {name: plain}")
	v.Issuer("plain")
	tenant.File("own.pem", platform.Pair("own").Secret.Data["tls.crt"])
	tenant.Contains(tenant.Fails("revoke", "--file=own.pem", "--issuer=shared"), "is not one of namespace "+tenant.Namespace)
}

func TestAKubeconfigFromASharedIssuerIsKept(t *testing.T) {
	platform := rig.Parallel(t)
	service := platform.SignerService()
	platform.Run("--controllers=*,signer", service.Flag)
	clusterClientCA(platform)
	platform.Annotate("clients", "certlet.io/policy", `[{namespaces: ["team-*"], commonNames: ["{namespace}-*"], usages: [client auth]}]`)
	tenant := rig.New(t)
	tenant.Kubectl("create", "serviceaccount", "signer-client")
	platform.Ready("certlet-signer.certificate")
	tenant.Put("shared.issuer", service.Remote("clients"))
	user := tenant.Namespace + "-ci"
	certlet := tenant.Run("--controllers=issuers,kubeconfigs", "--issuer-service-accounts=signer-client", "--grantable-roles=view",
		"--grantable-subjects=user/"+user)
	tenant.Put("ci.kubeconfig", "secretName: ci\nroles: [view]\n"+
		"clientCertificate: {username: "+user+", issuerRef: {name: shared}}")
	tenant.Ready("ci.kubeconfig")
	certlet.Settle()
	if strings.Count(certlet.Log(), "Audit: issued") != 1 {
		t.Errorf("it was not issued just once:\n%s", certlet.Log())
	}
}
