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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

// spell is how long a fault that has an end lasts.
const spell = 600 * time.Millisecond

func (c *campaign) lanes() []lane {
	return []lane{
		{20, c.outages()}, {1, c.requestFaults()}, {8, c.watchFaults()}, {2, c.writerFaults()},
		{10, c.acmeFaults()}, {12, c.vaultFaults()}, {40, c.signerFaults()}, {8, c.clockFaults()},
	}
}

// outages are the faults that stop all work. The API server is there throughout each of the others.
func (c *campaign) outages() []fault {
	team, ctx := c.team, c.team.Context()
	return []fault{
		{"kill", 8, true, func(random *rand.Rand) {
			replicas, _ := c.running()
			replicas[random.IntN(len(replicas))].Kill()
		}},
		{"terminate", 8, true, func(*rand.Rand) { c.leader().Stop() }},
		{"freeze", 3, true, func(*rand.Rand) { freeze(c.leader().Process, lease+2*spell) }},
		{"stale takeover", 3, true, func(random *rand.Rand) {
			c.proxy.block([]string{"/secrets", "/configmaps"}[random.IntN(2)])
			defer c.proxy.block("")
			time.Sleep(spell)
			c.leader().Stop()
			time.Sleep(spell)
		}},
		{"apiserver", 1, true, func(*rand.Rand) {
			// It refuses everything until it has read the Roles.
			defer c.expectRefusals("")()
			team.Check(rig.Cluster.RestartAPIServer(ctx))
		}},
		{"etcd", 1, true, func(*rand.Rand) { team.Check(rig.Cluster.RestartEtcd(ctx)) }},
		{"late write", 3, true, c.deliverLate},
		{"compromise", 2, false, c.compromise},
		{"role", 4, true, func(*rand.Rand) {
			defer c.expectRefusals("")()
			rbac := c.leader().RBAC
			team.Kubectl("delete", "role", "certlet")
			time.Sleep(spell)
			team.Apply(rbac)
		}},
	}
}

func (c *campaign) requestFaults() []fault {
	meet := func(fault rig.Interceptor) func(*rand.Rand) {
		return func(random *rand.Rand) {
			c.proxy.disturb(fault, 1+random.IntN(4))
			c.team.Eventually(c.proxy.met)
		}
	}
	answer := func(code int, reason metav1.StatusReason) func(*rand.Rand) {
		return meet(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { refuse(w, code, reason) })
	}
	return []fault{
		{"429", 4, false, answer(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests)},
		{"500", 4, false, answer(http.StatusInternalServerError, metav1.StatusReasonInternalError)},
		{"conflict", 4, false, answer(http.StatusConflict, metav1.StatusReasonConflict)},
		{"lost reply", 5, false, meet(loseReply)},
	}
}

func (c *campaign) watchFaults() []fault {
	return []fault{
		{"expired watches", 1, false, func(*rand.Rand) { c.proxy.expireWatches() }},
		{"lost watch", 8, false, func(random *rand.Rand) { c.team.Eventually(func() error { return c.proxy.cutWatch(random) }) }},
		{"silent watches", 4, false, func(*rand.Rand) { c.proxy.silenceWatches(spell) }},
	}
}

func (c *campaign) acmeFaults() []fault {
	return []fault{
		{"ca", 3, false, func(*rand.Rand) {
			c.internet.CA.Intercept(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
			time.Sleep(spell)
			c.internet.CA.Intercept(nil)
		}},
		{"dns", 2, false, func(*rand.Rand) {
			c.internet.DNS.Stop()
			time.Sleep(spell)
			c.team.Check(c.internet.DNS.Restart())
		}},
	}
}

func (c *campaign) vaultFaults() []fault {
	return []fault{
		{"vault sealed", 4, false, func(*rand.Rand) {
			c.vault.Seal()
			time.Sleep(spell)
			c.vault.Unseal()
		}},
		{"vault restarted", 1, false, func(*rand.Rand) {
			c.vault.Kill()
			c.vault.Restart()
			c.vault.Unseal()
		}},
		{"vault slow", 4, false, func(random *rand.Rand) { freeze(c.vault.Process, time.Duration(1+random.IntN(4))*spell) }},
	}
}

func freeze(process *programs.Process, duration time.Duration) {
	// It may have exited just now.
	_ = process.Signal(syscall.SIGSTOP)
	time.Sleep(duration)
	_ = process.Signal(syscall.SIGCONT)
}

func loseReply(_ http.ResponseWriter, r *http.Request, apiServer http.Handler) {
	apiServer.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// deliverLate holds back a write of the leader's until its successor has made the same, which no Lease can prevent.
func (c *campaign) deliverLate(*rand.Rand) {
	held := c.proxy.hold("/secrets/steady")
	var deliver func() int
	c.team.Eventually(func() error {
		// Again and again, since a write that was under way can take the request along.
		_ = request(c.team, "steady", "renew")
		select {
		case deliver = <-held:
			return nil
		default:
			return errors.New("certlet does not renew")
		}
	})
	old := c.team.Pair("steady")
	replicas, _ := c.running()
	for _, replica := range replicas {
		// One that was thawed just now may not have noticed yet that it no longer leads.
		if replica.Leads() {
			replica.Kill()
		}
	}
	c.team.Eventually(func() error {
		_ = request(c.team, "steady", "renew")
		if c.team.Pair("steady").Leaf.Equal(old.Leaf) {
			return errors.New("no successor has renewed")
		}
		return nil
	})
	if code := deliver(); code != http.StatusConflict {
		c.team.Errorf("the late write of a deposed leader was answered with %d", code)
	}
}

// compromise has the CA replaced outright, while replies are lost.
func (c *campaign) compromise(*rand.Rand) {
	c.askingCA.Lock()
	defer c.askingCA.Unlock()
	// Roots are about to be dropped, so the watcher could not catch up on them later.
	c.team.Eventually(c.watcher.current)
	old := c.team.Pair("certlet-ca").Leaf
	c.watcher.compromises.Add(1)
	c.proxy.disturb(loseReply, 4)
	c.team.Eventually(func() error { return request(c.team, "certlet-ca", "rotate-compromised") })
	c.team.Eventually(func() error {
		if slices.ContainsFunc(rig.Certificates(slices.Concat(c.team.Roots(), c.team.Secret("steady").Data["ca.crt"])), old.Equal) {
			return errors.New("the compromised root is still published")
		}
		return c.watcher.current()
	})
}

func (c *campaign) fillQuota(*rand.Rand) {
	defer c.expectRefusals("create secrets")()
	ctx, quotas := c.team.Context(), rig.Cluster.Client.CoreV1().ResourceQuotas(c.team.Namespace)
	full := corev1.ResourceList{corev1.ResourceSecrets: resource.MustParse("1")}
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "full"}, Spec: corev1.ResourceQuotaSpec{Hard: full},
		Status: corev1.ResourceQuotaStatus{Hard: full, Used: full}}
	c.team.Eventually(func() error {
		_, _ = quotas.Create(ctx, quota, metav1.CreateOptions{})
		// No controller here keeps the count.
		_, err := quotas.UpdateStatus(ctx, quota, metav1.UpdateOptions{})
		return err
	})
	time.Sleep(spell)
	c.team.Eventually(func() error {
		if err := quotas.Delete(ctx, quota.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		// Admission goes by a cache, which a restart of etcd can hold up.
		_, err := secretsOf(c.team).Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "probe"}},
			metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	})
}
