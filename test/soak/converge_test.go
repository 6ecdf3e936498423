package soak

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/test/rig"
)

// converge ends all faults, and fails unless everything becomes Ready and certlet goes quiet.
func (c *campaign) converge() {
	c.proxy.stopDisturbing()
	c.releaseSecrets(0)
	for _, issuer := range c.guardedIssuers() {
		for i := range guardedCount {
			name := fmt.Sprint(issuer.name, i)
			issuer.team.Put(name+".certificate", leafSpec(name, issuer.spec(issuer.allowed, i)))
		}
	}
	// First with the clock as it is, so that no timer makes up for a lost wake-up.
	c.team.Eventually(c.localSecretsFit)
	var moved time.Time
	pod := c.callingPods()[0]
	c.team.Eventually(func() error {
		if time.Since(moved) > time.Second {
			// Back-offs that the faults have earned would take minutes.
			c.clock.step(20 * time.Minute)
			moved = time.Now()
		}
		return c.converged(pod)
	})
	c.team.Kubectl("delete", "configmap", "ci.kubeconfig", "--ignore-not-found")
	c.team.Eventually(func() error {
		if all := c.team.Kubectl("get", "serviceaccounts,roles,rolebindings,secrets", "-o", "name"); strings.Contains(all,
			"certlet-kubeconfig.") || strings.Contains(all, "secret/ci\n") {
			return fmt.Errorf("something of the Kubeconfig is left:\n%s", all)
		}
		return nil
	})
	c.internet.AwaitSwept(c.acmeNames...)
	c.leader().Quiet(func() { time.Sleep(lease) })
}

func (c *campaign) converged(pod callingPod) error {
	c.pasteRoots(c.team.Context())
	if err := cmp.Or(c.allReady(c.team), c.allReady(c.tenant), leftovers(c.team), leftovers(c.tenant)); err != nil {
		time.Sleep(spell / 4)
		return err
	}
	return cmp.Or(c.localSecretsFit(), c.allRevoked(), c.askIdentity(c.team.Context(), pod))
}

// convergeInRealTime ends the campaign. Vault and the ACME CA go by the real clock, so only now can their certificates be Ready.
func (c *campaign) convergeInRealTime() {
	c.clock.catchUp()
	pod := c.callingPods()[0]
	c.team.Eventually(func() error { return c.converged(pod) })
}

// allReady takes certlet's word only together with the result.
func (c *campaign) allReady(team *rig.Team) error {
	list, err := configMapsOf(team).List(team.Context(), metav1.ListOptions{LabelSelector: "certlet.io/kind"})
	c.watcher.mu.Lock()
	defer c.watcher.mu.Unlock()
	for _, cm := range list.Items {
		obj := objects.FromConfigMap(&cm)
		if ready := obj.Status().Condition(objects.Ready); ready != nil && ready.Reason == "NotYetValid" && c.clock.isBehind() {
			continue
		}
		if !obj.IsReady() || obj.Status().Condition(objects.Issuing) != nil || cm.Labels["certlet.io/ready"] != "true" {
			return fmt.Errorf("%s: %+v", cm.Name, obj.Status())
		}
		if err := c.watcher.result(&cm); err != nil {
			return fmt.Errorf("%s says Ready, though %w", cm.Name, err)
		}
	}
	return err
}

// localSecretsFit goes by the Secrets, unless certlet says that it waits for the clock.
func (c *campaign) localSecretsFit() error {
	ctx, ca := c.team.Context(), c.team.Pair("certlet-ca")
	list, err := configMapsOf(c.team).List(ctx, metav1.ListOptions{LabelSelector: "certlet.io/kind=certificate"})
	for _, cm := range list.Items {
		// A CA that has a CRL keeps its leaves as they are for a while after a rotation.
		if !strings.HasPrefix(cm.Name, "local") && cm.Name != "steady.certificate" ||
			strings.Contains(cm.Annotations["certlet.io/status"], "AwaitingPropagation") {
			continue
		}
		secret, err := secretsOf(c.team).Get(ctx, strings.TrimSuffix(cm.Name, ".certificate"), metav1.GetOptions{})
		if err != nil {
			return err
		}
		leaf := rig.Must(rig.ReadPair(secret)).Leaf
		if err := errors.Join(leaf.CheckSignatureFrom(ca.Leaf), rig.Holds(cm.Data["spec"], "["+leaf.DNSNames[0]+"]")); err != nil {
			return fmt.Errorf("%s: %w", cm.Name, err)
		}
	}
	return err
}

func leftovers(team *rig.Team) error {
	list, err := secretsOf(team).List(team.Context(), metav1.ListOptions{})
	for _, secret := range list.Items {
		// A refusal is kept for its user to read. The built-in CA refuses what a root that it has dropped signed.
		if r := storage.ReadRevocationRequest(&secret); r != nil && r.Issuer == "certlet-ca" && r.Problem != nil && r.RetryAt.IsZero() {
			continue
		}
		if isTransient(secret.Name) || strings.HasPrefix(secret.Name, "certlet-ca-") {
			return fmt.Errorf("%s is left: %s", secret.Name, secret.Data["state.json"])
		}
	}
	return err
}
