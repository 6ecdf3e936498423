// Package soak runs three replicas under a steady load and seeded faults, while
// an independent watcher checks every version of every Secret.
package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/test/pebble"
	"github.com/certlet/certlet/test/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

const lease = 3 * time.Second

// campaign is one run.
type campaign struct {
	team     *rig.Team
	internet *rig.Internet
	instance *rig.Instance
	proxy    *proxy
	watcher  *watcher
	replicas [3]*rig.Replica
	// acmeNames are all that have been asked for.
	acmeNames []string
	// askingCA keeps the load from overwriting a fault's request.
	askingCA sync.Mutex
	// refusals are the faults that make the API server answer 403.
	refusals []refusal
}

func setting(name, usual string) uint64 {
	return rig.Must(strconv.ParseUint(cmp.Or(os.Getenv("CERTLET_SOAK_"+name), usual), 10, 64))
}

func TestSoak(t *testing.T) {
	count, seed := int(setting("FAULTS", "30")), setting("SEED", "1")
	c := &campaign{team: rig.New(t),
		proxy: &proxy{blind: func(r *http.Request) { t.Errorf("%s %s could overwrite something newer", r.Method, r.URL.Path) }}}
	// checkRefusals takes the place of the usual check for a 403.
	if c.team.Binary, c.team.Refusals = rig.Testbed, true; setting("RACE", "0") == 1 {
		c.team.Binary = rig.Build("test/testbed", "-race")
	}
	c.internet = c.team.Internet(pebble.Config{})
	c.instance = c.team.Install(append(c.internet.Flags, "--controllers=*,kubeconfigs", "--grantable-roles=view",
		fmt.Sprint("--leader-elect-lease-duration=", lease), "--leader-elect-renew-deadline=2s", "--leader-elect-retry-period=200ms")...)
	c.instance.Intercept(c.proxy.intercept)
	c.watcher = watchSecrets(c.team, rig.Must(c.internet.CA.Root(0)))
	c.internet.Issuer("public", c.internet.RFC2136)
	c.team.Put("steady.certificate", "secretName: steady\ndnsNames: [steady.test]\nprivateKey: {algorithm: ECDSA}")
	c.team.Put("trust.bundle", "sources: [issuer: certlet-ca]\ntarget: {configMap: {name: trust}}")
	c.team.Kubectl("create", "service", "clusterip", "web", "--tcp=443")
	c.team.Kubectl("annotate", "service", "web", "certlet.io/serving-cert-secret=web")
	for i := range c.replicas {
		c.replicas[i] = c.instance.Start()
	}
	c.team.Ready("steady.certificate", "public.issuer")

	random, done := rand.New(rand.NewPCG(seed, 2)), map[string]int{}
	load := rand.New(rand.NewPCG(seed, 1))
	c.underLoad(load, func() { c.inject(c.faults(random), count-count/4, random, done) })
	c.converge()
	// The last quarter spares the leader, so that a leak has one process to build up in.
	sparing := slices.DeleteFunc(c.faults(random), func(f fault) bool { return f.deposes })
	c.checkForLeaks(func() {
		c.underLoad(load, func() { c.inject(sparing, count/4, random, done) })
		c.converge()
	})
	c.checkRefusals()
	t.Logf("seed %d, faults %v; %s; ACME orders: %d", seed, done, c.watcher.finish(), c.internet.Orders())
}

func (c *campaign) underLoad(random *rand.Rand, do func()) {
	var loading sync.WaitGroup
	ctx, stop := context.WithCancel(c.team.Context())
	defer loading.Wait()
	defer stop()
	loading.Go(func() { c.load(ctx, random) })
	do()
}

// revive does what a kubelet would for replicas that have exited.
func (c *campaign) revive() {
	for i, replica := range c.replicas {
		if replica.Exited() {
			c.replicas[i] = c.instance.Launch()
		}
	}
}

func (c *campaign) leader() (leader *rig.Replica) {
	c.team.Eventually(func() error {
		c.revive()
		for _, leader = range c.replicas {
			if leader.Leads() {
				return nil
			}
		}
		return errors.New("no replica leads")
	})
	return leader
}

func (c *campaign) converge() {
	c.proxy.disturb(nil, 0)
	// First with the clock as it is, so that no timer makes up for a lost wake-up.
	c.team.Eventually(c.localSecretsFit)
	moved := time.Now()
	c.team.Eventually(func() error {
		if c.revive(); time.Since(moved) > 2*time.Second {
			// Back-offs that the faults have earned would take minutes.
			c.team.Advance(20 * time.Minute)
			moved = time.Now()
		}
		list, err := c.team.Client.CoreV1().ConfigMaps(c.team.Namespace).List(c.team.Context(),
			metav1.ListOptions{LabelSelector: "certlet.io/kind"})
		for _, cm := range list.Items {
			if obj := objects.FromConfigMap(&cm); !obj.IsReady() || obj.Status().Condition(objects.Issuing) != nil {
				return fmt.Errorf("%s: %+v", cm.Name, obj.Status())
			}
		}
		return cmp.Or(err, c.leftovers())
	})
	c.team.Kubectl("delete", "configmap", "ci.kubeconfig", "--ignore-not-found")
	c.team.Eventually(func() error {
		c.revive()
		if all := c.team.Kubectl("get", "serviceaccounts,roles,rolebindings,secrets", "-o", "name"); strings.Contains(all,
			"certlet-kubeconfig.") || strings.Contains(all, "secret/ci\n") {
			return fmt.Errorf("something of the Kubeconfig is left:\n%s", all)
		}
		return nil
	})
	c.internet.AwaitSwept(c.acmeNames...)
	c.instance.Quiet(func() { time.Sleep(lease) })
}

// localSecretsFit goes by the Secrets, and not by what certlet says of them.
func (c *campaign) localSecretsFit() error {
	c.revive()
	ctx, core := c.team.Context(), c.team.Client.CoreV1()
	ca := c.team.Pair("certlet-ca")
	for _, cm := range rig.Must(core.ConfigMaps(c.team.Namespace).List(ctx,
		metav1.ListOptions{LabelSelector: "certlet.io/kind=certificate"})).Items {
		if strings.Contains(cm.Data["spec"], "public") {
			continue
		}
		secret, err := core.Secrets(c.team.Namespace).Get(ctx, strings.TrimSuffix(cm.Name, ".certificate"), metav1.GetOptions{})
		if err != nil {
			return err
		}
		leaf := rig.Must(rig.ReadPair(secret)).Leaf
		if err := errors.Join(leaf.CheckSignatureFrom(ca.Leaf), rig.Holds(cm.Data["spec"], "["+leaf.DNSNames[0]+"]")); err != nil {
			return fmt.Errorf("%s: %w", cm.Name, err)
		}
	}
	return nil
}

func (c *campaign) leftovers() error {
	list, err := c.team.Client.CoreV1().Secrets(c.team.Namespace).List(c.team.Context(), metav1.ListOptions{})
	for _, secret := range list.Items {
		if strings.HasPrefix(secret.Name, "certlet-order.") || strings.HasPrefix(secret.Name, "certlet-challenge.") ||
			strings.HasPrefix(secret.Name, "certlet-ca-") {
			return fmt.Errorf("%s is left: %s", secret.Name, secret.Data["state.json"])
		}
	}
	return err
}
