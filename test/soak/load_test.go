package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/test/rig"
)

const (
	// certlet writes an object at most once in two seconds for long, so the load takes many.
	localCount, guardedCount, acmeCount = 20, 4, 3
	loadInterval                        = 60 * time.Millisecond
)

// loadsName matches the Secrets of the load's Certificates.
var loadsName = regexp.MustCompile(`^(local|public|corp|vault|shared)\d+$`)

func secretsOf(team *rig.Team) typedcorev1.SecretInterface {
	return team.Client.CoreV1().Secrets(team.Namespace)
}

func configMapsOf(team *rig.Team) typedcorev1.ConfigMapInterface {
	return team.Client.CoreV1().ConfigMaps(team.Namespace)
}

func leafSpec(secret, more string) string {
	return "secretName: " + secret + "\nprivateKey: {algorithm: ECDSA}\n" + more
}

// put replaces an object, status and all, as kubectl replace does.
func put(ctx context.Context, team *rig.Team, id, spec string) {
	if _, err := configMapsOf(team).Update(ctx, rig.Object(id, spec), metav1.UpdateOptions{}); apierrors.IsNotFound(err) {
		_, _ = configMapsOf(team).Create(ctx, rig.Object(id, spec), metav1.CreateOptions{})
	}
}

func request(team *rig.Team, secret, what string) error {
	return patchSecret(team.Context(), team, secret, fmt.Sprintf(`{"metadata": {"annotations": {"certlet.io/request": %q}}}`, what))
}

// load issues, edits, deletes, renews, revokes and rotates. Its own requests may fail, since the API server does.
func (c *campaign) load(until context.Context, random *rand.Rand) {
	// A request that was cancelled could still be stored, after the load has ended.
	ctx := c.team.Context()
	wait.UntilWithContext(until, func(context.Context) {
		switch dice := random.IntN(100); {
		case dice < 55:
			name := fmt.Sprint("local", random.IntN(localCount))
			c.churn(ctx, c.team, "certlet-ca", name, fmt.Sprintf("dnsNames: [n%d.test]", random.IntN(100)), random)
		case dice < 88:
			issuers := c.guardedIssuers()
			issuer := issuers[random.IntN(len(issuers))]
			c.churn(ctx, issuer.team, issuer.name, fmt.Sprint(issuer.name, random.IntN(guardedCount)), issuer.anySpec(random), random)
		case dice < 95:
			c.churnACME(ctx, random)
		case dice < 97:
			kubeconfig := rig.Object("ci.kubeconfig", "secretName: ci\nroles: [view]")
			if _, err := configMapsOf(c.team).Create(ctx, kubeconfig, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
				_ = configMapsOf(c.team).Delete(ctx, kubeconfig.Name, metav1.DeleteOptions{})
			}
		case dice < 99:
			c.pasteRoots(ctx)
		case c.askingCA.TryLock():
			_ = request(c.team, "certlet-ca", c.watcher.nextRequest())
			c.askingCA.Unlock()
		}
	}, loadInterval)
}

// churn does one thing to a Certificate.
func (c *campaign) churn(ctx context.Context, team *rig.Team, issuer, name, spec string, random *rand.Rand) {
	switch dice := random.IntN(20); {
	case dice < 10:
		put(ctx, team, name+".certificate", leafSpec(name, spec))
	case dice < 14:
		_ = request(team, name, "renew")
	case dice < 16:
		_ = secretsOf(team).Delete(ctx, name, metav1.DeleteOptions{})
	case dice < 17:
		_ = configMapsOf(team).Delete(ctx, name+".certificate", metav1.DeleteOptions{})
	default:
		c.revoke(ctx, team, issuer, name)
	}
}

func (c *campaign) churnACME(ctx context.Context, random *rand.Rand) {
	switch name, dice := fmt.Sprint("public", random.IntN(acmeCount)), random.IntN(9); {
	case dice < 4:
		// A new name each time, or the CA would reuse its validation.
		host := fmt.Sprintf("h%d.example.test", random.Uint32())
		c.acmeNames = append(c.acmeNames, host)
		put(ctx, c.team, name+".certificate", leafSpec(name, fmt.Sprintf("dnsNames: [%s, '*.%[1]s']\nissuerRef: {name: public}", host)))
	case dice < 6:
		_ = configMapsOf(c.team).Delete(ctx, name+".certificate", metav1.DeleteOptions{})
	default:
		_ = request(c.team, name, "renew")
	}
}

// revoke leaves the request that certlet revoke would, without the cost of a process.
func (c *campaign) revoke(ctx context.Context, team *rig.Team, issuer, secret string) {
	leaf := c.watcher.leaf(secret)
	if leaf == nil {
		return
	}
	request := storage.RevocationRequest{Issuer: issuer}
	request.Certificate.Certificate = leaf
	if _, err := secretsOf(team).Create(ctx, rig.Must(request.Secret(nil)), metav1.CreateOptions{}); err == nil {
		c.watcher.askedToRevoke(leaf)
	}
}
