package listener

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/daemon/quota"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
)

const (
	// refetchAfter is the least time between fetches, so that tokens with unknown keys cannot flood the API server.
	refetchAfter = 10 * time.Second
	// keysLastFor is how long a key that the API server has dropped is still accepted.
	keysLastFor  = 5 * time.Minute
	fetchTimeout = 5 * time.Second
	// rememberedTokens is how many tokens are remembered, so that their signatures need not be verified again.
	rememberedTokens = 1024
)

const keysUnavailable = "TokenKeysUnavailable"

// keySet is the result of one fetch.
type keySet struct {
	jose.JSONWebKeySet
	fetched time.Time
	// verified holds the claims of tokens whose signatures these keys have verified.
	verified *lru.Cache
}

// keys follows the cluster's keys for tokens. Once it has some, it fetches only for a caller, so an idle certlet asks nothing.
type keys struct {
	fetch func(context.Context) (jose.JSONWebKeySet, error)
	clock clock.PassiveClock
	set   atomic.Pointer[keySet]

	// fetching has one slot. Its holder asks the API server, and owns tried and err.
	fetching *quota.Slots
	tried    time.Time
	err      error
}

func newKeys(fetch func(context.Context) (jose.JSONWebKeySet, error), clock clock.PassiveClock) *keys {
	return &keys{fetch: fetch, clock: clock, fetching: quota.NewSlots(1)}
}

// current returns keys that are fresh, or else the last that could be had: an API server that is away does not stop signing.
func (k *keys) current(ctx context.Context) (*keySet, error) {
	set := k.set.Load()
	if set == nil {
		return k.refetch(ctx)
	}
	if k.clock.Since(set.fetched) <= keysLastFor {
		return set, nil
	}
	// One caller waits for new keys, and the others go on with the old ones.
	if release := k.fetching.Take(""); release != nil {
		defer release()
		k.update(ctx)
	}
	return k.set.Load(), nil
}

// refetch fetches the keys unless that was tried a moment ago. It is for a token whose key is not known.
func (k *keys) refetch(ctx context.Context) (*keySet, error) {
	release := k.fetching.Await(ctx, "")
	if release == nil {
		return nil, ctx.Err()
	}
	defer release()
	k.update(ctx)
	if set := k.set.Load(); set != nil {
		return set, nil
	}
	return nil, k.err
}

// update fetches the keys. The caller holds the slot of fetching.
func (k *keys) update(ctx context.Context) {
	if !k.tried.IsZero() && k.clock.Since(k.tried) < refetchAfter {
		return
	}

	// The fetch outlives a caller that hangs up, since no other fetch is allowed for a while.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
	defer cancel()
	fetched, err := k.fetch(ctx)
	k.tried = k.clock.Now()
	if err != nil {
		k.err = controllers.Problemf(keysUnavailable, "the cluster's keys for tokens cannot be read: %v", err)
		klog.FromContext(ctx).Error(k.err, "Tokens are verified by the keys that were last read, if any")
		return
	}

	k.set.Store(&keySet{JSONWebKeySet: fetched, fetched: k.tried, verified: lru.New(rememberedTokens)})
}

// loop warns for as long as there are no keys, since every caller is then refused.
func (k *keys) loop(env controllers.Env) controllers.Loop {
	sync := func(ctx context.Context, _ string) error {
		_, err := k.current(ctx)
		if err != nil {
			controllers.WakeAt(ctx, env.Clock.Now().Add(3*refetchAfter))
		}
		return env.Events.Outcome(ctx, daemon.AboutInstance(env.Instance), err)
	}
	return controllers.Loop{Name: "token-keys", Sources: []informers.Source{informers.Once("keys")}, Sync: sync}
}
