package inprocess_test

import (
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2/ktesting"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/testing/inprocess"
	"github.com/certlet/certlet/internal/testing/memoryapi"
)

const day = 24 * time.Hour

// slowLease makes the Lease as rare as the tenant's poll, so that the two timers which an idle daemon may have cost little.
var slowLease = []string{
	"--cluster-domain=cluster.local",
	"--leader-elect-lease-duration=96h", "--leader-elect-renew-deadline=72h", "--leader-elect-retry-period=24h",
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCluster(t *testing.T) *inprocess.Cluster {
	cluster := inprocess.New()
	cluster.Logger = ktesting.NewLogger(t, ktesting.NewConfig(ktesting.Verbosity(0)))
	cluster.PollPeriod = day
	t.Cleanup(cluster.API.Close)
	return cluster
}

func install(t *testing.T, cluster *inprocess.Cluster, namespace string, flags ...string) {
	flags = slices.Concat(flags, slowLease)
	must(t, cluster.Grant(t.Context(), namespace, flags...))
	daemon := cluster.Start(t.Context(), namespace, flags...)
	t.Cleanup(func() { must(t, daemon.Stop().Err()) })
}

// leafIn returns the certificate in a Secret, after verifying it as of now with the Secret's ca.crt.
func leafIn(t *testing.T, cluster *inprocess.Cluster, namespace, name string) *x509.Certificate {
	t.Helper()
	secret := memoryapi.Get[*corev1.Secret](cluster.API, namespace, name)
	if secret == nil {
		t.Fatalf("there is no Secret %s/%s", namespace, name)
	}
	pair, err := pki.ParsePair(secret.Data["tls.key"], secret.Data["tls.crt"], secret.Data["ca.crt"])
	must(t, err)
	must(t, pair.Verify(pair.Roots, time.Now()))
	return pair.Cert
}

func scrape(t *testing.T, cluster *inprocess.Cluster, namespace string) string {
	t.Helper()
	// A subcommand may end before the daemon has counted its work.
	synctest.Wait()
	page, err := cluster.Network.Get(t.Context(), "http://"+namespace+":9402/metrics")
	must(t, err)
	return page
}

const sharedCA = `
apiVersion: v1
kind: Secret
metadata:
  name: certlet-ca
  annotations:
    certlet.io/policy: |
      - {namespaces: [shop], dnsNames: ["*.shop.example"]}
      - {dnsNames: ["*.platform.svc", "*.platform.svc.cluster.local"]}
`

// startPlatformAndTenant returns once the tenant has a certificate from the platform's signer.
func startPlatformAndTenant(t *testing.T, cluster *inprocess.Cluster) {
	install(t, cluster, "platform", "--controllers=*,signer,identities")
	time.Sleep(time.Minute)
	must(t, cluster.Apply(t.Context(), "platform", sharedCA))

	roots := memoryapi.Get[*corev1.ConfigMap](cluster.API, "platform", "certlet-ca-bundle").Data["ca.crt"]
	remote := fmt.Sprintf("remote: {server: 'https://certlet-signer.platform.svc', issuer: certlet-ca, caBundle: %q}", roots)
	must(t, cluster.Apply(t.Context(), "shop", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: signer-client}}\n---\n"+
		inprocess.Object(objects.Issuer, "corp", remote)+
		inprocess.Object(objects.Certificate, "web",
			"{secretName: web-tls, dnsNames: [web.shop.example], privateKey: {algorithm: ECDSA}, issuerRef: {name: corp}}")))
	install(t, cluster, "shop", "--issuer-service-accounts=signer-client")
	time.Sleep(time.Minute)
}

func TestTwoDaemonsAndASubcommandShareOneBubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newCluster(t)
		startPlatformAndTenant(t, cluster)
		first := leafIn(t, cluster, "shop", "web-tls")

		renewal := cluster.Run(t.Context(), inprocess.Command{Namespace: "shop", Args: []string{"renew", "web"}})
		must(t, renewal.Err())
		if second := leafIn(t, cluster, "shop", "web-tls"); second.Equal(first) || !strings.Contains(renewal.Stdout, "is renewed") {
			t.Errorf("renew printed %q, and the certificate has the serial %s, as before", renewal.Stdout, pki.Serial(second))
		}

		// Each daemon has metrics of its own.
		const tenantsSeries = `certlet_issued_total{issuer="corp",kind="Certificate"} 2`
		if tenant, platform := scrape(t, cluster, "shop"), scrape(t, cluster, "platform"); !strings.Contains(tenant, tenantsSeries) ||
			strings.Contains(platform, `issuer="corp"`) {
			t.Errorf("only the tenant should report %s\ntenant:\n%s\nplatform:\n%s", tenantsSeries, tenant, platform)
		}

		// A wait for a socket or a mutex would stop the bubble's clock, and this year would never pass.
		time.Sleep(365 * day)
		synctest.Wait()
		leafIn(t, cluster, "shop", "web-tls")
		must(t, cluster.Run(t.Context(), inprocess.Command{Namespace: "shop", Args: []string{"status"}}).Err())
	})
}

func TestAnIdleDaemonOnlyRenewsItsLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newCluster(t)
		must(t, cluster.Apply(t.Context(), "team",
			inprocess.Object(objects.Certificate, "web", "{secretName: web-tls, dnsNames: [web.example], privateKey: {algorithm: ECDSA}}")))
		// The second replica stands by.
		install(t, cluster, "team")
		time.Sleep(time.Minute)
		install(t, cluster, "team")
		time.Sleep(time.Minute)
		cluster.API.TakeRequests()
		before := syncCounts(scrape(t, cluster, "team"))

		time.Sleep(30 * day)

		requests := map[string]int{}
		for _, request := range cluster.API.TakeRequests() {
			requests[request.String()]++
		}
		if want := map[string]int{"update leases team/certlet": 30}; !maps.Equal(requests, want) {
			t.Errorf("in 30 days there were the requests %v, want %v", requests, want)
		}
		if after := syncCounts(scrape(t, cluster, "team")); len(before) == 0 || !slices.Equal(before, after) {
			t.Errorf("the counts of syncs went from\n%s\nto\n%s", before, after)
		}
	})
}

func syncCounts(metrics string) []string {
	return slices.DeleteFunc(strings.Split(metrics, "\n"), func(line string) bool {
		return !strings.HasPrefix(line, "workqueue_work_duration_seconds_count")
	})
}

// synctest panics once every goroutine of a bubble is blocked and no timer is left. Any periodic timer prevents that.
func TestAnIdleDaemonWithNoLeaseAndNothingToRenewHasNoTimer(t *testing.T) {
	ended := make(chan string)
	go func() {
		defer func() { ended <- fmt.Sprint(recover()) }()
		synctest.Test(t, func(t *testing.T) {
			cluster := inprocess.New()
			cluster.API.Install(memoryapi.Gateways, memoryapi.Routes, memoryapi.Certificates, memoryapi.Issuers)
			// signer and identities are left out, because they have a certificate to renew.
			flags := []string{
				"--leader-elect=false", "--cert-manager-compat", "--cluster-domain=cluster.local", "--csr-ip-ranges=192.0.2.0/24",
				"--controllers=*,rollouts,kubeconfigs,gateways,csrapprover,expiries,routes",
			}
			must(t, cluster.Grant(t.Context(), "team", flags...))
			must(t, cluster.Apply(t.Context(), "team", inprocess.Object(objects.Issuer, "self", "selfSigned: {}")))
			daemon := cluster.Start(t.Context(), "team", flags...)
			time.Sleep(time.Minute)
			if !objects.FromConfigMap(memoryapi.Get[*corev1.ConfigMap](cluster.API, "team", "self.issuer")).IsReady() {
				t.Errorf("the daemon has not done its work: %+v", daemon.Stop())
				return
			}
			<-daemon.Ended()
		})
	}()

	select {
	case why := <-ended:
		if !strings.Contains(why, "all goroutines in bubble are blocked") {
			t.Errorf("the bubble ended otherwise than by standing still: %s", why)
		}
	case <-time.After(2 * time.Minute):
		t.Error("the bubble's clock is still running, so the daemon has a periodic timer")
	}
}
