// Package soak runs three replicas and a tenant's certlet under a steady load and seeded faults
// that overlap, while an independent watcher checks every version of every Secret.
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
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/certlet/certlet/test/pebble"
	"github.com/certlet/certlet/test/rig"
	"github.com/certlet/certlet/test/vault"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

const lease = 3 * time.Second

// campaign is one run.
type campaign struct {
	// team signs for tenant.
	team, tenant *rig.Team
	internet     *rig.Internet
	vault        *vault.Vault
	signer       *relay
	proxy        *proxy
	watcher      *watcher
	clock        *clock
	// acmeNames are all that have been asked for.
	acmeNames []string
	// askingCA keeps the load from overwriting a fault's request.
	askingCA sync.Mutex
	// held are the Secrets that have a finalizer, oldest first.
	held []string

	mu sync.Mutex
	// processes are the team's three replicas, and then the tenant's one.
	processes []*rig.Replica
	// refusals are the faults that make the API server answer 403.
	refusals []refusal
	tally    tally
}

func setting(name, usual string) uint64 {
	return rig.Must(strconv.ParseUint(cmp.Or(os.Getenv("CERTLET_SOAK_"+name), usual), 10, 64))
}

func TestSoak(t *testing.T) {
	count, seed := int(setting("FAULTS", "30")), setting("SEED", "1")
	c := start(t)

	random := rand.New(rand.NewPCG(seed, 0))
	c.run(c.lanes(), count-count/4, true, random)
	// The last quarter spares the processes, so that a leak can build up.
	c.checkForLeaks(func() { c.run(sparing(c.lanes()), count/4, false, random) })
	c.convergeInRealTime()
	c.checkRefusals()
	t.Logf("seed %d: %s\n%s; ACME orders: %d", seed, &c.tally, c.watcher.finish(), c.internet.Orders())
}

func start(t *testing.T) *campaign {
	c := &campaign{team: rig.New(t), tenant: rig.New(t), tally: tally{kinds: map[string]int{}},
		proxy: &proxy{blind: func(r *http.Request) { t.Errorf("%s %s could overwrite something newer", r.Method, r.URL.Path) }}}
	binary := rig.Testbed
	if setting("RACE", "0") == 1 {
		binary = rig.Build("test/testbed", "-race")
	}
	for _, team := range c.teams() {
		// checkRefusals takes the place of the usual check for a 403. The race detector would sleep for a second at each exit.
		team.Binary, team.Refusals, team.Env = binary, true, append(team.Env, "GORACE=atexit_sleep_ms=0")
		// The check for leaks reads the heap's goal, which a signer's own GOGC would triple, noise and all.
		team.Env = append(team.Env, "GOGC=40")
	}
	c.clock, c.signer = newClock(c.teams()), newRelay(c.team)
	c.internet, c.vault = c.team.Internet(pebble.Config{}), vault.Start(c.team)
	c.watcher = newWatcher(c.teams(), c.clock, c.internet.Root())

	instance := c.team.Install(append(c.internet.Flags, "--controllers=*,kubeconfigs,signer,identities", "--grantable-roles=view",
		c.signer.Flag, "--identity-issuer=corp", "--trust-domain="+trustDomain,
		fmt.Sprint("--leader-elect-lease-duration=", lease), "--leader-elect-renew-deadline=2s", "--leader-elect-retry-period=200ms")...)
	c.tenant.Kubectl("create", "serviceaccount", "signer-client")
	tenant := c.tenant.Install("--issuer-service-accounts=signer-client", "--leader-elect=false")
	instance.Intercept(c.proxy.intercept)
	tenant.Intercept(c.proxy.intercept)
	c.processes = []*rig.Replica{instance.Launch(), instance.Launch(), instance.Launch(), tenant.Launch()}
	// Before the servers stop, which would fill the end of each log.
	t.Cleanup(func() {
		for _, process := range c.processes {
			process.Stop()
		}
	})
	t.Cleanup(background(t.Context(), c.revive))
	c.putFixtures()
	return c
}

// putFixtures makes what the load and the faults take for granted.
func (c *campaign) putFixtures() {
	team := c.team
	c.internet.Issuer("public", c.internet.RFC2136)
	// Otherwise its certificates would last too long by certlet's clock.
	c.vault.Role("web", vault.Params{"max_ttl": "720h"})
	c.vault.Issuer("vault")
	team.Annotate("vault-token", policyAnnotation, vaultPolicy)
	team.Put("self.issuer", "selfSigned: {}")
	team.Put("corp.certificate", leafSpec("corp", "isCA: true\ncommonName: corp\nduration: 3650d\nissuerRef: {name: self}"))
	team.Put("corp.issuer", "ca: {secretName: corp}")
	for _, name := range []string{"steady", "contested"} {
		team.Put(name+".certificate", leafSpec(name, "dnsNames: ["+name+".test]"))
	}
	team.Put("contested.bundle", "sources: [issuer: certlet-ca]\ntarget: {configMap: {name: contested}}")
	team.Put("trust.bundle", "sources: [issuer: certlet-ca, issuer: corp]\n"+
		"target: {configMap: {name: trust}, additionalFormats: {crl: {key: ca.crl}}}")
	team.Apply(workloads)
	team.Ready("corp.issuer")
	c.changePolicy()
	team.Ready("steady.certificate", "certlet-signer.certificate", "trust.bundle", "public.issuer", "vault.issuer")
	c.tenant.Put("shared.issuer", c.signer.Remote("corp"))
}

func (c *campaign) teams() []*rig.Team { return []*rig.Team{c.team, c.tenant} }

// run injects count faults under load, and waits for all to be well again.
func (c *campaign) run(lanes []lane, count int, everyKind bool, random *rand.Rand) {
	func() {
		load, pods := fork(random), c.callingPods()
		defer background(c.team.Context(), func(ctx context.Context) { c.load(ctx, load) })()
		defer background(c.team.Context(), func(ctx context.Context) { c.loadIdentities(ctx, pods) })()
		c.inject(lanes, count, everyKind, random)
	}()
	if c.team.Failed() {
		c.team.FailNow()
	}
	c.converge()
}

// fork returns a source for another goroutine.
func fork(random *rand.Rand) *rand.Rand { return rand.New(rand.NewPCG(random.Uint64(), 0)) }

// background runs do until stop, which waits for it.
func background(ctx context.Context, do func(context.Context)) (stop func()) {
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	running.Go(func() { do(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// revive does what a kubelet would for processes that have exited.
func (c *campaign) revive(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) {
		c.mu.Lock()
		defer c.mu.Unlock()
		for i, process := range c.processes {
			if process.Exited() {
				c.processes[i] = process.Launch()
			}
		}
	}, 50*time.Millisecond)
}

func (c *campaign) running() (replicas []*rig.Replica, tenant *rig.Replica) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := len(c.processes) - 1
	return slices.Clone(c.processes[:last]), c.processes[last]
}

func (c *campaign) leader() (leader *rig.Replica) {
	c.team.Eventually(func() error {
		replicas, _ := c.running()
		for _, leader = range replicas {
			if !leader.Exited() && leader.Leads() {
				return nil
			}
		}
		return errors.New("no replica leads")
	})
	return leader
}
