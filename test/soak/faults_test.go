package soak

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/test/rig"
)

// spell is how long a fault that has an end lasts.
const spell = 600 * time.Millisecond

type fault struct {
	name string
	// weight is low for those that take long.
	weight int
	// deposes means that the leader may not outlast it.
	deposes bool
	inject  func()
}

func (c *campaign) faults(random *rand.Rand) []fault {
	team, ctx := c.team, c.team.Context()
	answer := func(code int, reason metav1.StatusReason) func() {
		return func() {
			c.disturb(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { refuse(w, code, reason) }, 1+random.IntN(4))
		}
	}
	return []fault{
		{"kill", 5, true, func() { c.replicas[random.IntN(len(c.replicas))].Kill() }},
		{"terminate", 4, true, func() { c.leader().Stop() }},
		{"freeze", 3, true, func() {
			leader := c.leader()
			// It may have exited just now.
			_ = leader.Signal(syscall.SIGSTOP)
			time.Sleep(lease + 2*spell)
			_ = leader.Signal(syscall.SIGCONT)
		}},
		{"stale takeover", 3, true, func() {
			c.proxy.block([]string{"/secrets", "/configmaps"}[random.IntN(2)])
			time.Sleep(spell)
			c.leader().Stop()
			time.Sleep(spell)
			c.proxy.block("")
		}},
		{"apiserver", 1, true, func() {
			// It refuses everything until it has read the Roles.
			defer c.expectRefusals("")()
			team.Check(rig.Cluster.RestartAPIServer(ctx))
		}},
		{"etcd", 1, true, func() { team.Check(rig.Cluster.RestartEtcd(ctx)) }},
		{"watches", 8, false, c.proxy.expireWatches},
		{"429", 16, false, answer(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests)},
		{"500", 16, false, answer(http.StatusInternalServerError, metav1.StatusReasonInternalError)},
		{"conflict", 16, false, answer(http.StatusConflict, metav1.StatusReasonConflict)},
		{"lost reply", 20, false, func() { c.disturb(loseReply, 1+random.IntN(4)) }},
		{"late write", 3, true, c.deliverLate},
		{"compromise", 2, false, c.compromise},
		{"role", 4, true, func() {
			defer c.expectRefusals("")()
			team.Kubectl("delete", "role", "certlet")
			time.Sleep(spell)
			team.Apply(c.instance.RBAC)
		}},
		{"quota", 6, false, c.fillQuota},
		{"ca", 6, false, func() {
			c.internet.CA.Intercept(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
			time.Sleep(spell)
			c.internet.CA.Intercept(nil)
		}},
		{"dns", 4, false, func() {
			c.internet.DNS.Stop()
			time.Sleep(spell)
			team.Check(c.internet.DNS.Restart())
		}},
	}
}

func loseReply(_ http.ResponseWriter, r *http.Request, apiServer http.Handler) {
	apiServer.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// deliverLate holds back a write of the leader's until its successor has made the same, which no Lease can prevent.
func (c *campaign) deliverLate() {
	held := c.proxy.hold("/secrets/steady")
	var deliver func() int
	c.team.Eventually(func() error {
		c.revive()
		// Again and again, since a write that was under way can take the request along.
		_ = c.request("steady", "renew")
		select {
		case deliver = <-held:
			return nil
		default:
			return errors.New("certlet does not renew")
		}
	})
	old := c.team.Pair("steady")
	for _, replica := range c.replicas {
		// One that was thawed just now may not have noticed yet that it no longer leads.
		if replica.Leads() {
			replica.Kill()
		}
	}
	c.team.Eventually(func() error {
		_ = c.request("steady", "renew")
		if c.revive(); c.team.Pair("steady").Leaf.Equal(old.Leaf) {
			return errors.New("no successor has renewed")
		}
		return nil
	})
	if code := deliver(); code != http.StatusConflict {
		c.team.Errorf("the late write of a deposed leader was answered with %d", code)
	}
}

// compromise has the CA replaced outright, while replies are lost.
func (c *campaign) compromise() {
	c.askingCA.Lock()
	defer c.askingCA.Unlock()
	// Roots are about to be dropped, so the watcher could not catch up on them later.
	c.team.Eventually(c.watcher.current)
	old := c.team.Pair("certlet-ca").Leaf
	c.watcher.compromises.Add(1)
	c.proxy.disturb(loseReply, 4)
	c.team.Eventually(func() error { return c.request("certlet-ca", "rotate-compromised") })
	c.team.Eventually(func() error {
		c.revive()
		if slices.ContainsFunc(rig.Certificates(slices.Concat(c.team.Roots(), c.team.Secret("steady").Data["ca.crt"])), old.Equal) {
			return errors.New("the compromised root is still published")
		}
		return c.watcher.current()
	})
}

// disturb returns once certlet has met the fault.
func (c *campaign) disturb(fault rig.Interceptor, requests int) {
	c.proxy.disturb(fault, requests)
	c.team.Eventually(func() error {
		c.revive()
		c.proxy.mu.Lock()
		defer c.proxy.mu.Unlock()
		if c.proxy.requests > 0 {
			return errors.New("certlet makes no requests")
		}
		return nil
	})
}

// inject does each kind once, and then draws them by weight.
func (c *campaign) inject(kinds []fault, count int, random *rand.Rand, done map[string]int) {
	var deck []fault
	for _, f := range kinds {
		deck = append(deck, slices.Repeat([]fault{f}, f.weight)...)
	}
	for i := 0; i < count && !c.team.Failed(); i++ {
		f := deck[random.IntN(len(deck))]
		if i < len(kinds) {
			f = kinds[i]
		}
		c.leader()
		f.inject()
		done[f.name]++
		time.Sleep(spell / 2)
	}
}

func (c *campaign) fillQuota() {
	defer c.expectRefusals("create secrets")()
	ctx, quotas := c.team.Context(), rig.Cluster.Client.CoreV1().ResourceQuotas(c.team.Namespace)
	full := corev1.ResourceList{corev1.ResourceSecrets: resource.MustParse("1")}
	quota := rig.Must(quotas.Create(ctx, &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "full"},
		Spec: corev1.ResourceQuotaSpec{Hard: full}}, metav1.CreateOptions{}))
	// No controller here keeps the count.
	quota.Status = corev1.ResourceQuotaStatus{Hard: full, Used: full}
	rig.Must(quotas.UpdateStatus(ctx, quota, metav1.UpdateOptions{}))
	time.Sleep(spell)
	c.team.Check(quotas.Delete(ctx, quota.Name, metav1.DeleteOptions{}))
}
