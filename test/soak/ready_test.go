package soak

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// maxLag is how long a status, or a cached policy, may be out of date. It is working time: status is a record of
	// what certlet last saw, and stays as it is while no replica can write.
	maxLag = 30 * time.Second
	// longestPause is the most that the wait for one certificate adds to working time.
	longestPause = time.Second
)

// noteWork is called for each certificate that the team's certlet stores, which proves that a leader can write.
func (w *watcher) noteWork() {
	w.worked += min(time.Since(w.lastWork), longestPause)
	w.lastWork = time.Now()
	w.stored++

	unfounded := map[key]time.Duration{}
	for id, cm := range w.configMaps {
		if cm.Labels["certlet.io/ready"] != "true" {
			continue
		}
		err := w.result(cm)
		if err == nil {
			continue
		}
		since, known := w.unfounded[id]
		if !known {
			since = w.worked
		}
		unfounded[id], w.longestUnfounded = since, max(w.longestUnfounded, w.worked-since)
		if w.worked-since > maxLag {
			w.team.Errorf("%s has said Ready for %s, though %v: %s", cm.Name, maxLag, err, cm.Annotations["certlet.io/status"])
			delete(unfounded, id)
		}
	}
	w.unfounded = unfounded
}

var firstName = regexp.MustCompile(`dnsNames: \[([^],]+)`)

// result fails unless an object's Secret or ConfigMap is there, and is what its spec asks for. Each is named as its object is.
func (w *watcher) result(object *corev1.ConfigMap) error {
	name, kind, _ := strings.Cut(object.Name, ".")
	if name == "certlet-signer" {
		name += "-tls"
	}
	target := key{object.Namespace, name}
	switch {
	case kind == "bundle":
		if cm := w.configMaps[target]; cm == nil || !strings.Contains(cm.Data["ca.crt"], w.newestRoot) {
			return errors.New("its target lacks the CA's root")
		}
	case kind != "issuer" && w.secrets[target] == nil:
		return errors.New("it has no Secret")
	case kind == "certificate":
		leaf := w.last[name].Leaf
		if asked := firstName.FindStringSubmatch(object.Data["spec"]); asked != nil && !slices.Contains(leaf.DNSNames, asked[1]) {
			return fmt.Errorf("its certificate is for %s", leaf.DNSNames)
		} else if w.clock.now().After(leaf.NotAfter) {
			return errors.New("its certificate has expired")
		} else if w.revocations.listed[fmt.Sprintf("the Bundle %x", leaf.AuthorityKeyId)][leaf.SerialNumber.Text(16)] {
			return errors.New("its certificate is revoked")
		}
	}
	return nil
}
