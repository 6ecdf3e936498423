package objects

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/daemon/metrics"
	"github.com/certlet/certlet/internal/daemon/throttle"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
)

// Store is a controller's access to the namespace's objects.
type Store struct {
	cache        *informers.Cache[*Object]
	renamedTo    func(ctx context.Context, id string) []*Object
	certManagers map[Kind]*informers.Cache[*Object]
	dynamic      dynamic.Interface
	client       typedcorev1.ConfigMapInterface
	events       controllers.Recorder
	clock        clock.PassiveClock
	throttle     *throttle.Throttle
	metrics      *metrics.Metrics
	schedule     *Schedule
	instance     string
	noLease      bool
	remarks      *remarks

	mu           sync.Mutex
	waitingSince map[ID]time.Time
	// replacementDue has an entry for each Renamed object. The time is zero while the object exists. Once it has gone, the
	// time is how long to wait for another ConfigMap to take its place.
	replacementDue map[ID]time.Time
	// firstSync and otherInstances serve to notice another instance doing this one's work.
	firstSync      time.Time
	otherInstances map[rival]bool
}

// StoreOptions are what a Store needs beyond a controller's Env.
type StoreOptions struct {
	Throttle *throttle.Throttle
	Metrics  *metrics.Metrics
	// Schedule is nil unless a CronJob runs this replica.
	Schedule *Schedule
}

// NewStore returns the Store that all controllers of a replica share. It needs ReaderGrant.
func NewStore(env controllers.Env, options StoreOptions) *Store {
	resource := informers.Resource{Group: env.Client.CoreV1().RESTClient(), Name: "configmaps", Selector: names.KindLabel}
	certManagers := map[Kind]*informers.Cache[*Object]{}
	if env.CertManagerCompat {
		for _, kind := range CertManagerKinds {
			certManagers[kind] = informers.Custom(env.Informers, kind.Resource(), "", FromCertManager)
		}
	}
	cache := cacheOf(env.Informers, resource)
	renamedTo := cache.Index("renamed", func(obj *Object) []string {
		if !obj.Renamed() {
			return nil
		}
		return []string{obj.ID.String()}
	})
	return &Store{
		certManagers:   certManagers,
		dynamic:        env.Dynamic,
		cache:          cache,
		renamedTo:      renamedTo,
		client:         env.Client.CoreV1().ConfigMaps(env.Namespace),
		events:         env.Events,
		clock:          env.Clock,
		throttle:       options.Throttle,
		metrics:        options.Metrics,
		schedule:       options.Schedule,
		instance:       env.Name,
		noLease:        env.NoLeaderElection,
		remarks:        newRemarks(),
		waitingSince:   map[ID]time.Time{},
		replacementDue: map[ID]time.Time{},
		otherInstances: map[rival]bool{},
	}
}

// Get returns the object, or nil. Of several ConfigMaps, SortByPrecedence says which counts.
// Any ConfigMap counts before cert-manager's resource.
func (s *Store) Get(ctx context.Context, id ID) *Object {
	if all := s.candidates(ctx, id); len(all) > 0 {
		return all[0]
	}
	return nil
}

// candidates returns all that carry the object, with the one that counts first.
func (s *Store) candidates(ctx context.Context, id ID) []*Object {
	var found []*Object
	for _, name := range []string{id.ConfigMapName(), id.Name} {
		if obj := s.cache.Get(ctx, name); obj != nil && obj.ID == id {
			found = append(found, obj)
		}
	}
	for _, indexed := range s.renamedTo(ctx, id.String()) {
		// Unlike the index, Get shows this process's own writes.
		if obj := cmp.Or(s.cache.Get(ctx, indexed.Name), indexed); obj.ID == id {
			found = append(found, obj)
		}
	}
	SortByPrecedence(found)
	if cache := s.certManagers[id.Kind]; cache != nil {
		if obj := cache.Get(ctx, id.Name); obj != nil {
			found = append(found, obj)
		}
	}
	return found
}

// cacheOf returns the cache of the objects that are ConfigMaps.
func cacheOf(factory *informers.Factory, resource informers.Resource) (cache *informers.Cache[*Object]) {
	cache = informers.Converted(factory, resource, func(cm *corev1.ConfigMap) *Object {
		return reread(cm, cache.Get(context.Background(), cm.Name))
	})
	return cache
}

func (s *Store) caches() []*informers.Cache[*Object] {
	return append(slices.Collect(maps.Values(s.certManagers)), s.cache)
}

// IsObject reports whether the named ConfigMap is one of certlet's objects.
func (s *Store) IsObject(ctx context.Context, configMap string) bool {
	return s.cache.Get(ctx, configMap) != nil
}

// Index is informers.Cache.Index, without the objects that are overridden by another of the same name.
func (s *Store) Index(name string, values func(*Object) []string) func(context.Context, string) []*Object {
	var lookups []func(context.Context, string) []*Object
	for _, cache := range s.caches() {
		lookups = append(lookups, cache.Index(name, values))
	}
	return func(ctx context.Context, value string) []*Object {
		var found []*Object
		for _, lookup := range lookups {
			for _, obj := range lookup(ctx, value) {
				if winner := s.Get(ctx, obj.ID); winner != nil && winner.UID == obj.UID {
					found = append(found, obj)
				}
			}
		}
		return found
	}
}

// Keys is informers.Cache.Keys.
func (s *Store) Keys(keysOf func(*Object) []string) informers.Source {
	return func(add func(string)) error {
		for _, cache := range s.caches() {
			source := cache.Keys(keysOf)
			if err := source(add); err != nil {
				return err
			}
		}
		return nil
	}
}
