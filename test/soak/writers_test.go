package soak

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/test/rig"
)

// maxHeld is how many Secrets have a finalizer at once. Each keeps it through the faults that come in between.
const maxHeld = 3

// writerFaults are what others do to the namespace.
func (c *campaign) writerFaults() []fault {
	ctx := c.team.Context()
	overwrite := func(name, patch string) func(*rand.Rand) {
		return fight(func() {
			_, _ = configMapsOf(c.team).Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "rival"})
		})
	}
	return []fault{
		{"fight for a Secret", 2, false, fight(func() { _ = secretsOf(c.team).Delete(ctx, "contested", metav1.DeleteOptions{}) })},
		{"fight for a bundle", 2, false, overwrite("contested", `{"data": {"ca.crt": "mine"}}`)},
		{"fight for a status", 2, false, overwrite("contested.certificate", `{"metadata": {"labels": {"certlet.io/ready": "no"}}}`)},
		{"finalizer", 6, false, c.holdSecret},
		{"policy", 3, false, func(*rand.Rand) { c.changePolicy() }},
		{"lost CRL", 1, false, c.loseCRL},
		{"quota", 2, false, c.fillQuota},
	}
}

// fight undoes certlet's work again and again. Its requests may fail, since what it undoes may not be back yet.
func fight(undo func()) func(*rand.Rand) {
	return func(*rand.Rand) {
		for end := time.Now().Add(spell); time.Now().Before(end); time.Sleep(spell / 10) {
			undo()
		}
	}
}

// holdSecret puts a finalizer on a Secret that the load or certlet will delete.
func (c *campaign) holdSecret(random *rand.Rand) {
	c.team.Eventually(func() error {
		names := slices.DeleteFunc(c.watcher.secretNames(), func(name string) bool {
			return slices.Contains(c.held, name) || !loadsName.MatchString(name) && !isTransient(name)
		})
		if len(names) == 0 {
			return errors.New("there is no Secret to hold")
		}
		// certlet's own are few and short-lived, so they go first.
		if own := slices.IndexFunc(names, isTransient); own >= 0 && random.IntN(2) == 0 {
			names = names[own : own+1]
		}
		name := names[random.IntN(len(names))]
		// Also if the patch fails, since it may have been stored.
		c.held = append(c.held, name)
		return patchSecret(c.team.Context(), c.team, name, `{"metadata": {"finalizers": ["example.test/hold"]}}`)
	})
	if name := c.held[len(c.held)-1]; !isTransient(name) {
		_ = secretsOf(c.team).Delete(c.team.Context(), name, metav1.DeleteOptions{})
	}
	c.releaseSecrets(maxHeld)
}

func isTransient(secret string) bool {
	return slices.ContainsFunc([]string{"certlet-order.", "certlet-challenge.", "certlet-revoke."},
		func(prefix string) bool { return strings.HasPrefix(secret, prefix) })
}

// releaseSecrets takes off all finalizers but the newest.
func (c *campaign) releaseSecrets(keep int) {
	for ; len(c.held) > keep; c.held = c.held[1:] {
		c.team.Eventually(func() error {
			if err := patchSecret(c.team.Context(), c.team, c.held[0], `{"metadata": {"finalizers": null}}`); !apierrors.IsNotFound(err) {
				return err
			}
			return nil
		})
	}
}

// loseCRL deletes the record of corp's revocations, at a moment when the Bundle has a copy of all of it.
func (c *campaign) loseCRL(*rand.Rand) {
	name := "certlet-crl." + pki.ID(c.team.Pair("corp").Leaf)
	c.team.Eventually(func() error {
		record := c.team.Secret(name)
		if !slices.ContainsFunc(decodeCRLs(c.team.ConfigMap("trust")), func(der []byte) bool {
			return slices.Equal(der, record.Data["crl.der"])
		}) {
			return errors.New("the Bundle does not have the latest CRL")
		}
		return secretsOf(c.team).Delete(c.team.Context(), name, *metav1.NewRVDeletionPrecondition(record.ResourceVersion))
	})
}

func patchSecret(ctx context.Context, team *rig.Team, name, patch string) error {
	_, err := secretsOf(team).Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}
