package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/test/rig"
)

// linear is the most that ten times the work may cost.
const linear = 12

func readyObject(obj *metav1.PartialObjectMetadata) bool {
	return obj.Labels["certlet.io/ready"] == "true"
}

func bundleOf(name, issuer string) string {
	return fmt.Sprintf("sources: [issuer: %s]\ntarget: {configMap: {name: %s}, additionalFormats: {crl: {key: ca.crl}}}", issuer, name)
}

// startWith returns a certlet that has made so many objects Ready and is quiet, and the CPU time that this took.
func startWith(team *rig.Team, objects int) (*rig.Replica, float64) {
	instance := team.Install()
	var certlet *rig.Replica
	until(team, "configmaps", objects, readyObject, func() { certlet = instance.Launch() })
	certlet.Settle()
	return certlet, cpuSeconds(certlet.PID())
}

// putRoots applies roots, each with an Issuer, three leaves, and a Bundle with its CRL. It returns how many objects that is.
func putRoots(team *rig.Team, count int) int {
	team.Put("self.issuer", "selfSigned: {}")
	each(team, count, func(i int) error {
		root := fmt.Sprint("root", i)
		team.Put(root+".certificate", fmt.Sprintf(
			"secretName: %s\ncommonName: %[1]s\nisCA: true\nduration: 8760h\nprivateKey: {algorithm: ECDSA}\nissuerRef: {name: self}", root))
		team.Put(root+".issuer", "ca: {secretName: "+root+"}")
		team.Put(root+".bundle", bundleOf(root, root))
		for leaf := 3 * i; leaf < 3*i+3; leaf++ {
			team.Put(name(leaf)+".certificate", spec(leaf, "ECDSA")+"\nissuerRef: {name: "+root+"}")
		}
		return nil
	})
	return 1 + 6*count
}

// syncsDuring counts the syncs of all loops that a change causes.
func syncsDuring(certlet *rig.Replica, change func()) (syncs float64) {
	total := func() (sum float64) {
		for line := range strings.Lines(rig.Must(certlet.Get("/metrics"))) {
			if series, _, _ := strings.Cut(line, " "); strings.HasPrefix(series, "workqueue_adds_total{") {
				sum += certlet.Metric(series)
			}
		}
		return sum
	}
	before := total()
	change()
	certlet.Settle()
	return total() - before
}

func BenchmarkManyIssuers(b *testing.B) {
	all := median(func() []figure {
		few := rig.New(b)
		certlet, small := startWith(few, putRoots(few, 30))
		certlet.Stop()

		many := rig.New(b)
		certlet, large := startWith(many, putRoots(many, 300))
		defer certlet.Stop()
		edited := syncsDuring(certlet, func() { many.Put("root0.issuer", "ca: {secretName: root0, ocspServers: ['http://ocsp.example.test']}") })
		var took time.Duration
		revoked := syncsDuring(certlet, func() {
			start := time.Now()
			many.Certlet("revoke", name(3))
			took = time.Since(start)
		})
		return []figure{
			{what: "Controller CPU time for 300 roots, each with three leaves and a Bundle; the floor is ten times that for 30", unit: "s",
				certlet: large, floor: 10 * small},
			{what: "Reconciles after an edit to one of the 300 Issuers", unit: "syncs", certlet: edited, gate: 50},
			{what: "Reconciles after one revocation", unit: "syncs", certlet: revoked, gate: 50},
			{what: "Until `revoke` returns", unit: "s", certlet: took.Seconds(), gate: 1},
		}
	})
	all[0].gate = linear * all[0].floor / 10
	record(b, all...)
}

func BenchmarkManyBundles(b *testing.B) {
	run := func(count int) float64 {
		team := rig.New(b)
		each(team, count, func(i int) error {
			team.Put(name(i)+".bundle", bundleOf(name(i), "certlet-ca"))
			return nil
		})
		certlet, cpu := startWith(team, count)
		certlet.Stop()
		return cpu
	}
	f := median(func() []figure {
		return []figure{{what: "Controller CPU time for 1,000 Bundles with a CRL; the floor is ten times that for 100", unit: "s",
			floor: 10 * run(100), certlet: run(1000)}}
	})[0]
	f.gate = linear * f.floor / 10
	record(b, f)
}

// tenantTokens makes namespaces, and returns a token from each.
func tenantTokens(b *testing.B, count int, audience string) []string {
	tokens := make([]string, count)
	inParallel(b, count, func(i int) {
		namespace := fmt.Sprint("polling-", i)
		core := rig.Cluster.Client.CoreV1()
		rig.Must(core.Namespaces().Create(b.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{}))
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "client"}}
		rig.Must(core.ServiceAccounts(namespace).Create(b.Context(), account, metav1.CreateOptions{}))
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: []string{audience}}}
		tokens[i] = rig.Must(core.ServiceAccounts(namespace).CreateToken(b.Context(), "client", request, metav1.CreateOptions{})).Status.Token
	})
	return tokens
}

// BenchmarkManyTenants has each tenant poll as a remote Issuer does, on a new connection, and ask for the CRLs.
func BenchmarkManyTenants(b *testing.B) {
	platform := rig.New(b)
	service := platform.SignerService()
	certlet := platform.Run("--controllers=*,signer", service.Flag)
	defer certlet.Stop()
	platform.PutSecret("corp", platform.CA("corp"))
	platform.Annotate("corp", "certlet.io/policy", `[{namespaces: ["polling-*"], dnsNames: ["**.{namespace}.example.test"]}]`)
	platform.Put("corp.issuer", "ca: {secretName: corp}")
	platform.Ready("corp.issuer", "certlet-signer.certificate")
	tokens := tenantTokens(b, 1000, signing.Audience(service.URL))
	caller := service.Caller("")

	poll := func(tenants int) float64 {
		before := cpuSeconds(certlet.PID())
		each(platform, tenants, func(i int) error {
			tenant := caller
			tenant.Token = tokens[i]
			request := signing.DescribeRequest{WantsNews: true, WantsCRLs: true}
			_, err := signing.Call[signing.Issuer](b.Context(), tenant, signing.IssuerPath("corp", signing.Describe), request)
			return err
		})
		return cpuSeconds(certlet.PID()) - before
	}
	poll(len(tokens))
	var f figure
	certlet.Quiet(func() {
		f = median(func() []figure {
			return []figure{{what: "Signer CPU time for one poll by each of 1,000 tenants; the floor is ten times that for 100", unit: "s",
				floor: 10 * poll(100), certlet: poll(1000)}}
		})[0]
	})
	f.gate = 1.5 * f.floor
	f.goal = linear * f.floor / 10
	record(b, f)
}
