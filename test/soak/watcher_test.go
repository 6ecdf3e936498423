package soak

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/certlet/certlet/test/rig"
)

// watcher records the versions of Secrets and of the bundle, with none of certlet's code.
// Across a restart of the API server it sees only the last of each.
type watcher struct {
	team       *rig.Team
	stop       func()
	publicRoot []byte
	// compromises is how many times a CA may still be dropped outright.
	compromises atomic.Int32

	mu      sync.Mutex
	roots   []*x509.Certificate
	leaves  []*rig.Pair
	bundles []*corev1.ConfigMap
	last    map[string]*rig.Pair
}

func watchSecrets(team *rig.Team, publicRoot []byte) *watcher {
	w := &watcher{publicRoot: publicRoot, team: team, last: map[string]*rig.Pair{}}
	factory := informers.NewSharedInformerFactoryWithOptions(rig.Cluster.Client, 0, informers.WithNamespace(team.Namespace))
	handler := cache.ResourceEventHandlerFuncs{AddFunc: w.saw, UpdateFunc: func(_, obj any) { w.saw(obj) }}
	rig.Must(factory.Core().V1().Secrets().Informer().AddEventHandler(handler))
	rig.Must(factory.Core().V1().ConfigMaps().Informer().AddEventHandler(handler))
	ctx, cancel := context.WithCancel(team.Context())
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	w.stop = func() {
		cancel()
		factory.Shutdown()
	}
	team.Cleanup(w.stop)
	return w
}

func (w *watcher) saw(obj any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if cm, ok := obj.(*corev1.ConfigMap); ok && cm.Name == "certlet-ca-bundle" {
		w.bundles = append(w.bundles, cm)
	} else if ok {
		w.team.Public(cm.Annotations["certlet.io/status"])
	}
	secret, ok := obj.(*corev1.Secret)
	if !ok {
		return
	}
	if w.team.ConfidentialIn(secret); secret.Type != corev1.SecretTypeTLS {
		return
	}
	pair, err := rig.ReadPair(secret)
	if err != nil {
		w.team.Errorf("%s at version %s: %v", secret.Name, secret.ResourceVersion, err)
		return
	}
	before := w.last[secret.Name]
	if w.last[secret.Name] = pair; before != nil && pair.Leaf.NotBefore.Before(before.Leaf.NotBefore) {
		w.team.Errorf("%s went back to an older certificate at version %s", secret.Name, secret.ResourceVersion)
	}
	switch {
	case strings.HasPrefix(secret.Annotations["certlet.io/signer"], "acme:"):
		if err := pair.Verify(w.publicRoot, time.Now()); err != nil {
			w.team.Errorf("%s at version %s: %v", secret.Name, secret.ResourceVersion, err)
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
		// A rival, or a CA made after a key was lost, would not still publish the one before.
		if before != nil && (before.Secret.UID != secret.UID ||
			!slices.ContainsFunc(rig.Certificates(secret.Data["ca.crt"]), before.Leaf.Equal) && w.compromises.Add(-1) < 0) {
			w.team.Errorf("the CA at version %s does not succeed the one before", secret.ResourceVersion)
		}
	}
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

// trustedAt returns a version of the bundle. One that follows a compromise comes with the
// version before, since a write that was under way cannot be called back.
func (w *watcher) trustedAt(i int) []byte {
	roots, earlier := w.bundles[i].Data["ca.crt"], w.bundles[max(i-1, 0)].Data["ca.crt"]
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
		if previous[name] = pair; generation(pair.Leaf) < 0 {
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
	return fmt.Sprintf("checked %d versions of leaves, %d CAs and %d bundles", len(w.leaves), len(w.roots), len(w.bundles))
}
