package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/certlet/certlet/test/rig"
)

const localCount, acmeCount = 12, 3

// load issues, edits, deletes, renews and rotates. Its own requests may fail, since the API server does.
func (c *campaign) load(ctx context.Context, random *rand.Rand) {
	configMaps, secrets := c.team.Client.CoreV1().ConfigMaps(c.team.Namespace), c.team.Client.CoreV1().Secrets(c.team.Namespace)
	put := func(name, spec string) {
		object := rig.Object(name+".certificate", "secretName: "+name+"\nprivateKey: {algorithm: ECDSA}\n"+spec)
		if _, err := configMaps.Update(ctx, object, metav1.UpdateOptions{}); apierrors.IsNotFound(err) {
			_, _ = configMaps.Create(ctx, object, metav1.CreateOptions{})
		}
	}
	for ; ctx.Err() == nil; time.Sleep(150 * time.Millisecond) {
		local, public := fmt.Sprint("c", random.IntN(localCount)), fmt.Sprint("a", random.IntN(acmeCount))
		switch dice := random.IntN(40); {
		case dice < 2:
			kubeconfig := rig.Object("ci.kubeconfig", "secretName: ci\nroles: [view]")
			if _, err := configMaps.Create(ctx, kubeconfig, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
				_ = configMaps.Delete(ctx, kubeconfig.Name, metav1.DeleteOptions{})
			}
		case dice < 16:
			put(local, fmt.Sprintf("dnsNames: [n%d.test]", random.IntN(100)))
		case dice < 22:
			_ = c.request(local, "renew")
		case dice < 26:
			_ = secrets.Delete(ctx, local, metav1.DeleteOptions{})
		case dice < 30:
			_ = configMaps.Delete(ctx, local+".certificate", metav1.DeleteOptions{})
		case dice < 34:
			// A new name each time, or the CA would reuse its validation.
			host := fmt.Sprintf("h%d.example.test", random.Uint32())
			c.acmeNames = append(c.acmeNames, host)
			put(public, fmt.Sprintf("dnsNames: [%s, '*.%[1]s']\nissuerRef: {name: public}", host))
		case dice < 36:
			_ = configMaps.Delete(ctx, public+".certificate", metav1.DeleteOptions{})
		case dice < 37:
			if c.askingCA.TryLock() {
				_ = c.request("certlet-ca", c.watcher.nextRequest())
				c.askingCA.Unlock()
			}
		default:
			_ = c.request(public, "renew")
		}
	}
}

func (c *campaign) request(secret, what string) error {
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"certlet.io/request": %q}}}`, what)
	_, err := c.team.Client.CoreV1().Secrets(c.team.Namespace).Patch(c.team.Context(), secret,
		types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
