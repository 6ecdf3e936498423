package status

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/trust"
)

// Survey is one look at a namespace. It does not rely on status alone: it also checks the Lease, and the Secrets and
// ConfigMaps that certlet wrote.
type Survey struct {
	*Namespace
	all Objects
	now time.Time
	// leading holds the controllers that have a leader. It is nil if the user may not read the Lease.
	leading sets.Set[string]
	// noLeases is set if no Lease was found. It stands in for Status.NoLease, which cert-manager's resources cannot hold.
	noLeases bool
	// lastRun is when a Lease of certlet's was last renewed.
	lastRun time.Time
	// secrets caches the Secrets that were listed, which saves a request for each.
	secrets map[string]*corev1.Secret
	// book holds the records among those Secrets.
	book      *trust.Book
	unchecked sets.Set[string]
	// unlisted holds, for each kind of parent that could not be listed, why not.
	unlisted map[string]error
}

// NotFound is the error when there is nothing to show yet.
type NotFound struct{ error }

// Survey reads the objects and the Leases.
func (n *Namespace) Survey(ctx context.Context) (*Survey, error) {
	all, err := n.Objects(ctx)
	if err != nil {
		return nil, err
	}

	s := &Survey{
		Namespace: n,
		all:       all,
		now:       n.Now(),
		secrets:   map[string]*corev1.Secret{},
		book:      trust.NewOfflineBook(clock.RealClock{}),
		unchecked: sets.New[string](),
		unlisted:  map[string]error{},
	}
	if err := s.readLeases(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// Unchecked says what the user's permissions, or the lack of a Lease, kept the Survey from checking.
func (s *Survey) Unchecked() []string { return sets.List(s.unchecked) }

// Entries explains the object, Secret or parent that the user has named. With no name, it describes everything.
func (s *Survey) Entries(ctx context.Context, name string) ([]Entry, error) {
	s.cacheSecrets(ctx)
	if name == "" {
		return s.everything(ctx)
	}

	if entry, isPod, err := s.explainPod(ctx, name); isPod {
		return []Entry{entry}, err
	}

	obj, absent := s.all.resolveAny(name)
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
		absent = s.whyNoParent(*kind, bare)
		if _, notFound := errors.AsType[NotFound](absent); !notFound {
			return nil, absent
		}
	}
	if secret := s.leftBehind(name); secret != "" {
		absent = fmt.Errorf("the Secret %s exists, but is no longer renewed, since there is no Certificate for it any more; "+
			"see when it expires with: certlet inspect -n %s secret/%[1]s", secret, s.Name)
	}
	if s.nobodyLeads() {
		absent = fmt.Errorf("%w. Also, no certlet leads in namespace %s", absent, s.Name)
	}
	return nil, NotFound{absent}
}

// leftBehind returns the Secret that an argument names, or that the named Certificate wrote, if no object names it any more.
func (s *Survey) leftBehind(argument string) string {
	named, _ := SecretName(argument)
	for _, name := range slices.Sorted(maps.Keys(s.secrets)) {
		secret := s.secrets[name]
		writer := objects.ID{Kind: objects.Certificate, Name: secret.Annotations[names.CertificateNameAnnotation]}
		isMeant := name == named || writer == objects.ParseID(argument, objects.Certificate)
		if isMeant && writer.Name != "" && len(secret.Data[corev1.TLSCertKey]) > 0 && len(s.all.usersOfSecret(name)) == 0 {
			return name
		}
	}
	return ""
}

// nobodyLeads reports whether the Leases could be read, and show no leader.
func (s *Survey) nobodyLeads() bool { return s.leading != nil && len(s.leading) == 0 }

// everything describes each object, each Service, Ingress, Gateway and Route whose annotations do not work, and each pod
// that lacks its identity.
func (s *Survey) everything(ctx context.Context) ([]Entry, error) {
	entries := []Entry{}
	for _, obj := range s.all.Sorted() {
		entry, err := s.describe(ctx, obj)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}

	parents, err := s.parents(ctx)
	if err != nil {
		return entries, err
	}
	for _, p := range parents {
		entry := p.entry()
		if p.asks && !entry.Ready {
			entries = append(entries, entry)
		}
	}

	lacking, err := s.podEntries(ctx)
	if err != nil {
		return nil, err
	}
	entries = append(entries, lacking...)

	if len(entries) == 0 && s.nobodyLeads() {
		return nil, NotFound{fmt.Errorf("there are no objects, and no certlet leads in namespace %s; check --namespace, or install it", s.Name)}
	}
	return entries, nil
}

// cacheSecrets ignores a failure, because a Secret that is not in the cache is fetched when it is needed.
func (s *Survey) cacheSecrets(ctx context.Context) {
	list, err := s.Client.CoreV1().Secrets(s.Name).List(ctx, metav1.ListOptions{LabelSelector: names.ManagedLabel})
	if err != nil {
		return
	}
	for i := range list.Items {
		s.secrets[list.Items[i].Name] = &list.Items[i]
		s.book.Read(&list.Items[i])
	}
}

// describe is FromStatus with two more checks: the object's Secret or ConfigMap must be intact, and a certlet must be running.
func (s *Survey) describe(ctx context.Context, obj *objects.Object) (Entry, error) {
	e := FromStatus(obj, s.now)
	if e.Ready {
		missing, err := s.checkResult(ctx, obj)
		if err != nil {
			return e, err
		}
		if missing != "" {
			e.setNotReady("ResultMissing", "its status says that it is Ready, but "+missing)
		}
	}

	absent := s.checkLeader(obj)
	if absent == "" {
		e.applyRemarks(obj.Status())
		return e, nil
	}
	if e.Ready {
		e.setNotReady("NoLeader", "it was Ready, but "+absent)
	} else {
		e.Message += ". Also, " + absent
	}
	return e, nil
}
