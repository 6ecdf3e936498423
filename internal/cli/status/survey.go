package status

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
)

// Survey is one look at a namespace. It takes no status at its word: it also looks at the Lease, and at what was written.
type Survey struct {
	*Namespace
	all Objects
	now time.Time
	// leading holds the controllers that have a leader. It is nil if the user may not know.
	leading sets.Set[string]
	// noLeases stands in for Status.NoLease, for which cert-manager's resources have no place.
	noLeases bool
	// lastRun is when a Lease of certlet's was last renewed.
	lastRun time.Time
	// secrets holds those that were listed, to save a request for each.
	secrets   map[string]*corev1.Secret
	unchecked sets.Set[string]
}

// NotFound means that there is nothing to show, so far.
type NotFound struct{ error }

// Survey reads the objects and the Leases.
func (n *Namespace) Survey(ctx context.Context) (s *Survey, err error) {
	s = &Survey{Namespace: n, secrets: map[string]*corev1.Secret{}, unchecked: sets.New[string]()}
	if s.all, err = n.Objects(ctx); err != nil {
		return nil, err
	}
	s.now = n.Now()
	return s, s.readLeases(ctx)
}

// Unchecked says what the user's permissions, or the lack of a Lease, kept the Survey from checking.
func (s *Survey) Unchecked() []string { return sets.List(s.unchecked) }

// Entries explains what a user means by name. With no name, it describes everything.
func (s *Survey) Entries(ctx context.Context, name string) ([]Entry, error) {
	if name == "" {
		return s.everything(ctx)
	}
	obj, absent := s.find(name)
	if obj != nil {
		entry, err := s.explain(ctx, obj)
		return []Entry{entry}, err
	}
	parents, err := s.parents(ctx)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(parents, func(p parent) bool { return p.isCalled(name) }); i >= 0 {
		entry, err := s.explainParent(ctx, parents[i])
		return []Entry{entry}, err
	}
	if kind, bare := parentKindOf(name); kind != nil {
		absent = fmt.Errorf("there is no %s %s; check --namespace", kind.kind, bare)
	}
	if s.leading != nil && len(s.leading) == 0 {
		absent = fmt.Errorf("%w. Also, no certlet leads in namespace %s", absent, s.Name)
	}
	return nil, NotFound{absent}
}

// everything is the objects, and each Service, Ingress and Gateway whose annotations do not work.
func (s *Survey) everything(ctx context.Context) ([]Entry, error) {
	// Without the list, each is fetched by itself.
	if list, err := s.Client.CoreV1().Secrets(s.Name).List(ctx, metav1.ListOptions{LabelSelector: names.ManagedLabel}); err == nil {
		for i := range list.Items {
			s.secrets[list.Items[i].Name] = &list.Items[i]
		}
	}
	entries := []Entry{}
	for _, obj := range s.all.Sorted() {
		entry, err := s.describe(ctx, obj)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	parents, err := s.parents(ctx)
	for _, p := range parents {
		if entry := p.entry(); p.asks && !entry.Ready {
			entries = append(entries, entry)
		}
	}
	if err == nil && len(entries) == 0 && s.leading != nil && len(s.leading) == 0 {
		return nil, NotFound{fmt.Errorf("there are no objects, and no certlet leads in namespace %s; check --namespace, or install it", s.Name)}
	}
	return entries, err
}

// find takes a bare name for a Certificate's, then for that of any other object, and then for a Secret's.
func (s *Survey) find(name string) (*objects.Object, error) {
	obj, absent := s.all.Find(objects.ParseID(name, objects.Certificate))
	if obj != nil {
		return obj, nil
	}
	for _, kind := range objects.Kinds {
		if obj, err := s.all.Find(objects.ParseID(name, kind)); err == nil {
			return obj, nil
		}
	}
	kind, secret, qualified := strings.Cut(strings.ToLower(strings.TrimSpace(name)), "/")
	if !qualified {
		secret = kind
	} else if kind != "secret" && kind != "secrets" {
		return nil, absent
	}
	users := slices.DeleteFunc(slices.SortedFunc(maps.Values(s.all), objects.Older), func(obj *objects.Object) bool {
		return secretOf(obj) != secret
	})
	// What writes a Secret goes before an Issuer, which only reads it.
	if i := slices.IndexFunc(users, func(obj *objects.Object) bool { return obj.Issuer == nil }); len(users) > 0 {
		return users[max(i, 0)], nil
	} else if qualified {
		absent = fmt.Errorf("no object names the Secret %s; check --namespace", secret)
	}
	return nil, absent
}

// describe is FromStatus, but what that calls Ready must also be there, and be looked after.
func (s *Survey) describe(ctx context.Context, obj *objects.Object) (Entry, error) {
	e := FromStatus(obj, s.now)
	if e.Ready {
		missing, err := s.checkResult(ctx, obj)
		if err != nil {
			return e, err
		} else if missing != "" {
			e.Ready, e.Reason, e.Message = false, "ResultMissing", "its status says that it is Ready, but "+missing
		}
	}
	if absent := s.checkLeader(obj); absent != "" && e.Ready {
		e.Ready, e.Reason, e.Message = false, "NoLeader", "it was Ready, but "+absent
	} else if absent != "" {
		e.Message += ". Also, " + absent
	}
	return e, nil
}
