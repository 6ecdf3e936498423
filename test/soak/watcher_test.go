package soak

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/test/rig"
)

// watcher records the versions of Secrets and of the bundle, with none of certlet's code.
// Across a restart of the API server it sees only the last of each.
type watcher struct {
	team       *rig.Team
	clock      *clock
	stop       func()
	publicRoot []byte
	// compromises is how many times a CA may still be dropped outright.
	compromises atomic.Int32

	mu         sync.Mutex
	secrets    map[key]*corev1.Secret
	configMaps map[key]*corev1.ConfigMap
	roots      []*x509.Certificate
	newestRoot string
	leaves     []*rig.Pair
	bundles    []*corev1.ConfigMap
	// last outlives a Secret. The two namespaces have no such name in common.
	last map[string]*rig.Pair
	// expiries has every certificate, by its serial, and issued counts them by their Issuer.
	expiries    map[string]time.Time
	issued      map[string]int
	zones       zones
	revocations revocations

	// stored counts the team's certificates, and worked is the time in which they kept coming.
	stored   int
	worked   time.Duration
	lastWork time.Time
	// unfounded has the working time since which an object has said Ready without its result.
	unfounded        map[key]time.Duration
	longestUnfounded time.Duration
}

type key struct{ namespace, name string }

// newWatcher follows the teams, of which the first signs.
func newWatcher(teams []*rig.Team, clock *clock, publicRoot []byte) *watcher {
	w := &watcher{
		team: teams[0], clock: clock, publicRoot: publicRoot,
		secrets: map[key]*corev1.Secret{}, configMaps: map[key]*corev1.ConfigMap{}, last: map[string]*rig.Pair{},
		expiries: map[string]time.Time{}, issued: map[string]int{},
		zones: zones{closed: map[int]time.Duration{}}, revocations: revocations{listed: map[string]map[string]bool{}},
	}
	w.stop = background(w.team.Context(), func(ctx context.Context) {
		var following sync.WaitGroup
		for _, team := range teams {
			following.Go(func() { mirror(ctx, w, team, "secrets", w.secrets, w.sawSecret) })
			following.Go(func() { mirror(ctx, w, team, "configmaps", w.configMaps, w.sawConfigMap) })
		}
		following.Wait()
	})
	w.team.Cleanup(w.stop)
	return w
}

// mirror keeps a team's objects in a map, and calls saw for each version while it holds the lock.
func mirror[T metav1.Object](ctx context.Context, w *watcher, team *rig.Team, resource string, all map[key]T, saw func(*rig.Team, T)) {
	follow(ctx, team.Namespace, resource, func(obj T) {
		w.mu.Lock()
		defer w.mu.Unlock()
		all[key{team.Namespace, obj.GetName()}] = obj
		saw(team, obj)
	}, func(obj T) {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(all, key{team.Namespace, obj.GetName()})
	})
}

func (w *watcher) sawConfigMap(team *rig.Team, cm *corev1.ConfigMap) {
	team.Public(cm.Annotations["certlet.io/status"])
	if cm.Name == "certlet-ca-bundle" {
		w.bundles = append(w.bundles, cm)
	}
	for _, list := range decodeCRLs(cm) {
		w.sawCRL("the Bundle", list)
	}
}

func (w *watcher) sawSecret(team *rig.Team, secret *corev1.Secret) {
	if strings.HasPrefix(secret.Name, "certlet-crl.") {
		w.sawCRL("its Secret", secret.Data["crl.der"])
	}
	team.ConfidentialIn(secret)
	if secret.Type != corev1.SecretTypeTLS {
		return
	}
	pair, err := rig.ReadPair(secret)
	if err != nil {
		w.team.Errorf("%s at version %s: %v", secret.Name, secret.ResourceVersion, err)
		return
	}
	before, serial := w.last[secret.Name], pair.Leaf.SerialNumber.Text(16)
	_, seen := w.expiries[serial]
	w.last[secret.Name], w.expiries[serial] = pair, pair.Leaf.NotAfter
	// Dates alone cannot tell, since the clock steps back.
	if before != nil && (seen && !pair.Leaf.Equal(before.Leaf) || pair.Leaf.NotBefore.Before(before.Leaf.NotBefore.Add(-stepBack))) {
		w.team.Errorf("%s went back to an older certificate at version %s", secret.Name, secret.ResourceVersion)
	}
	if !seen && secret.Name != "corp" {
		if err := w.checkPolicy(team.Namespace, pair.Leaf); err != nil {
			w.team.Errorf("%s at version %s is outside its policy: %v", secret.Name, secret.ResourceVersion, err)
		}
		if name := loadsName.FindStringSubmatch(secret.Name); name != nil {
			w.issued[name[1]]++
		}
		if team == w.team {
			w.noteWork()
		}
	}
	switch {
	case strings.HasPrefix(secret.Annotations["certlet.io/signer"], "acme:"):
		if err := pair.Verify(w.publicRoot, time.Now()); err != nil {
			w.team.Errorf("%s at version %s: %v", secret.Name, secret.ResourceVersion, err)
		}
	case pair.Leaf.Issuer.CommonName == "corp":
		if corp := w.last["corp"]; corp != nil && pair.Leaf.CheckSignatureFrom(corp.Leaf) != nil {
			w.team.Errorf("%s at version %s is not of corp's key", secret.Name, secret.ResourceVersion)
		}
	case secret.Name != "certlet-ca" && strings.HasPrefix(secret.Annotations["certlet.io/signer"], "ca:"):
		w.leaves = append(w.leaves, pair)
	case secret.Name == "certlet-ca" && (before == nil || !before.Leaf.Equal(pair.Leaf)):
		// Its ca.crt, newest first, also has any that came and went while the watch was down.
		for _, root := range slices.Backward(rig.Certificates(secret.Data["ca.crt"])) {
			if !slices.ContainsFunc(w.roots, root.Equal) {
				w.roots = append(w.roots, root)
			}
		}
		w.newestRoot = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: w.roots[len(w.roots)-1].Raw}))
		// A rival, or a CA made after a key was lost, would not still publish the one before.
		if before != nil && (before.Secret.UID != secret.UID ||
			!slices.ContainsFunc(rig.Certificates(secret.Data["ca.crt"]), before.Leaf.Equal) && w.compromises.Add(-1) < 0) {
			w.team.Errorf("the CA at version %s does not succeed the one before", secret.ResourceVersion)
		}
	}
}

// progress is how many certificates the team's certlet has stored.
func (w *watcher) progress() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stored
}

// configMap returns nil if there is none.
func (w *watcher) configMap(team *rig.Team, name string) *corev1.ConfigMap {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.configMaps[key{team.Namespace, name}]
}

// leaf returns the last certificate in a Secret, or nil.
func (w *watcher) leaf(secret string) *x509.Certificate {
	w.mu.Lock()
	defer w.mu.Unlock()
	if pair := w.last[secret]; pair != nil {
		return pair.Leaf
	}
	return nil
}

// secretNames are the team's.
func (w *watcher) secretNames() (names []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id := range w.secrets {
		if id.namespace == w.team.Namespace {
			names = append(names, id.name)
		}
	}
	slices.Sort(names)
	return names
}

// current fails unless the watcher has seen the latest CA and bundle.
func (w *watcher) current() error {
	ca, bundle := w.team.Secret("certlet-ca"), w.team.ConfigMap("certlet-ca-bundle")
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.last[ca.Name].Secret.ResourceVersion != ca.ResourceVersion || w.bundles[len(w.bundles)-1].ResourceVersion != bundle.ResourceVersion {
		return errors.New("the watcher is behind")
	}
	return nil
}

// nextRequest is a rotation or, when the old roots are at their limit and no longer needed, their dropping.
func (w *watcher) nextRequest() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	ca, steady := w.last["certlet-ca"], w.last["steady"]
	if len(rig.Certificates(ca.Secret.Data["ca.crt"])) < 4 {
		return "rotate"
	} else if steady.Leaf.CheckSignatureFrom(ca.Leaf) == nil {
		return "drop-previous"
	}
	return ""
}

// trustedAt returns the roots in a version of the bundle. Those that follow a compromise come with the
// roots from before, since a write that was under way cannot be called back.
func (w *watcher) trustedAt(i int) []byte {
	roots := w.bundles[i].Data["ca.crt"]
	// Several versions in a row can have the same roots.
	for i > 0 && w.bundles[i].Data["ca.crt"] == roots {
		i--
	}
	earlier := w.bundles[i].Data["ca.crt"]
	if len(rig.Certificates([]byte(roots))) == 1 && !strings.Contains(earlier, roots) {
		roots += earlier
	}
	return []byte(roots)
}

func version(text string) uint64 { return rig.Must(strconv.ParseUint(text, 10, 64)) }

// finish checks each certificate, as it was first written, against the bundle that was published then.
func (w *watcher) finish() string {
	w.stop()
	generation := func(leaf *x509.Certificate) int {
		return slices.IndexFunc(w.roots, func(root *x509.Certificate) bool { return bytes.Equal(leaf.AuthorityKeyId, root.SubjectKeyId) })
	}
	previous := map[string]*rig.Pair{}
	for _, pair := range w.leaves {
		name, written := pair.Secret.Name, version(pair.Secret.ResourceVersion)
		before := previous[name]
		previous[name] = pair
		if generation(pair.Leaf) < 0 {
			w.team.Errorf("%s at version %d is of a CA that was never published", name, written)
		} else if before != nil && generation(pair.Leaf) < generation(before.Leaf) {
			w.team.Errorf("%s went back from CA %d to CA %d at version %d", name, generation(before.Leaf), generation(pair.Leaf), written)
		}
		// The load also annotates Secrets that no Certificate keeps any more.
		if before != nil && bytes.Equal(before.Secret.Data["tls.crt"], pair.Secret.Data["tls.crt"]) {
			continue
		}
		// etcd has one counter for all resources.
		next, _ := slices.BinarySearchFunc(w.bundles, written, func(cm *corev1.ConfigMap, at uint64) int {
			return cmp.Compare(version(cm.ResourceVersion), at)
		})
		if next == 0 {
			w.team.Errorf("%s was written before any bundle", name)
		} else if err := pair.Verify(w.trustedAt(next-1), pair.Leaf.NotBefore.Add(time.Hour)); err != nil {
			w.team.Errorf("%s at version %d: %v", name, written, err)
		}
	}
	if len(w.leaves) < 20 {
		w.team.Errorf("only %d versions were written, so little was put to the test", len(w.leaves))
	}
	return fmt.Sprintf("checked %d certificates %v, %d CAs, %d bundles, %d revocations and %d CRLs; "+
		"in %s of work, the longest Ready without its result was %s", len(w.expiries)+w.issued["pods"], w.issued, len(w.roots), len(w.bundles),
		len(w.revocations.asked), w.revocations.lists, w.worked.Round(time.Second), w.longestUnfounded.Round(time.Second/10))
}
