package soak

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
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
	inject func()
}

func (c *campaign) faults(random *rand.Rand) []fault {
	team, ctx := c.team, c.team.Context()
	answer := func(code int, reason metav1.StatusReason) func() {
		return func() {
			c.proxy.disturb(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { refuse(w, code, reason) }, 1+random.IntN(4))
		}
	}
	return []fault{
		{"kill", 5, func() { c.replicas[random.IntN(len(c.replicas))].Kill() }},
		{"terminate", 4, func() { c.leader().Stop() }},
		{"freeze", 3, func() {
			leader := c.leader()
			// It may have exited just now.
			_ = leader.Signal(syscall.SIGSTOP)
			time.Sleep(lease + 2*spell)
			_ = leader.Signal(syscall.SIGCONT)
		}},
		{"apiserver", 1, func() { team.Check(rig.Cluster.RestartAPIServer(ctx)) }},
		{"etcd", 1, func() { team.Check(rig.Cluster.RestartEtcd(ctx)) }},
		{"watches", 8, c.proxy.expireWatches},
		{"429", 16, answer(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests)},
		{"500", 16, answer(http.StatusInternalServerError, metav1.StatusReasonInternalError)},
		{"conflict", 16, answer(http.StatusConflict, metav1.StatusReasonConflict)},
		{"lost reply", 20, func() {
			c.proxy.disturb(func(_ http.ResponseWriter, r *http.Request, apiServer http.Handler) {
				apiServer.ServeHTTP(httptest.NewRecorder(), r)
				panic(http.ErrAbortHandler)
			}, 1+random.IntN(4))
		}},
		{"role", 4, func() {
			team.Kubectl("delete", "role", "certlet")
			time.Sleep(spell)
			team.Apply(c.instance.RBAC)
		}},
		{"quota", 6, c.fillQuota},
		{"ca", 6, func() {
			c.internet.CA.Intercept(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
			time.Sleep(spell)
			c.internet.CA.Intercept(nil)
		}},
		{"dns", 4, func() {
			c.internet.DNS.Stop()
			time.Sleep(spell)
			team.Check(c.internet.DNS.Restart())
		}},
	}
}

// injectFaults does each kind once, and then draws them by weight.
func (c *campaign) injectFaults(count int, random *rand.Rand) map[string]int {
	var deck []fault
	kinds, done := c.faults(random), map[string]int{}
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
	return done
}

func (c *campaign) fillQuota() {
	ctx, quotas := c.team.Context(), rig.Cluster.Client.CoreV1().ResourceQuotas(c.team.Namespace)
	full := corev1.ResourceList{corev1.ResourceSecrets: resource.MustParse("1")}
	quota := rig.Must(quotas.Create(ctx, &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "full"}, Spec: corev1.ResourceQuotaSpec{Hard: full}}, metav1.CreateOptions{}))
	// No controller here keeps the count.
	quota.Status = corev1.ResourceQuotaStatus{Hard: full, Used: full}
	rig.Must(quotas.UpdateStatus(ctx, quota, metav1.UpdateOptions{}))
	time.Sleep(spell)
	c.team.Check(quotas.Delete(ctx, quota.Name, metav1.DeleteOptions{}))
}

// proxy disturbs certlet's requests to the API server.
type proxy struct {
	mu      sync.Mutex
	fault   rig.Interceptor
	writes  int
	watches []context.CancelFunc
	// expired is how many of the next watches are told that their version is too old.
	expired int
}

// disturb has fault handle the next writes.
func (p *proxy) disturb(fault rig.Interceptor, writes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault, p.writes = fault, writes
}

func (p *proxy) expireWatches() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, cut := range p.watches {
		cut()
	}
	p.watches, p.expired = nil, 8
}

func (p *proxy) intercept(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
	handle := func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) { apiServer.ServeHTTP(w, r) }
	p.mu.Lock()
	switch watch := r.URL.Query().Has("watch"); {
	case watch && p.expired > 0:
		p.expired--
		handle = func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			refuse(w, http.StatusGone, metav1.StatusReasonExpired)
		}
	case watch:
		ctx, cut := context.WithCancel(r.Context())
		r, p.watches = r.WithContext(ctx), append(p.watches, cut)
	case rig.Stores(r) && p.writes > 0:
		p.writes--
		handle = p.fault
	}
	p.mu.Unlock()
	handle(w, r, apiServer)
}

func refuse(w http.ResponseWriter, code int, reason metav1.StatusReason) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: int32(code), Reason: reason, Message: "an injected fault",
	})
}
