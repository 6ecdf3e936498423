// Package cainjector keeps caBundle current on the cluster-scoped objects that the operator names (targets.go). It reads
// the roots that each object's annotation names (source.go), and its permissions allow no other change (grant.go).
package cainjector

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/daemon/throttle"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/rbac"
)

// Descriptor describes the cainjector controller.
func Descriptor() builtin.Descriptor {
	var given []string
	var targets []target
	return builtin.Descriptor{
		Name:  "cainjector",
		OptIn: true,
		AddFlags: func(flags *pflag.FlagSet) {
			flags.StringSliceVar(&given, "inject-targets", nil, "The objects whose caBundle certlet keeps up to date, as KIND/NAME. "+
				"KIND is validatingwebhookconfiguration, mutatingwebhookconfiguration, customresourcedefinition or apiservice.")
		},
		Needs: func(instance controllers.Instance) (rbac.Grant, error) {
			var err error
			targets, err = parseTargets(given)
			if err != nil {
				return rbac.Grant{}, err
			}
			return grant(instance, targets), nil
		},
		Uses: builtin.Objects | builtin.Secrets | builtin.ConfigMaps,
		New:  func(env builtin.Env) (controllers.Controller, error) { return build(env, targets), nil },
	}
}

type controller struct {
	env builtin.Env
	// targets are indexed by their key in the queue, such as apiservice/v1.example.com.
	targets map[string]target
}

func build(env builtin.Env, targets []target) controllers.Controller {
	c := &controller{env: env, targets: map[string]target{}}
	loop := controllers.Loop{Name: "cainjector", Sync: c.sync}
	var feeds []*daemon.Feed[*unstructured.Unstructured]
	for _, t := range targets {
		key := t.String()
		c.targets[key] = t

		feed := c.feedOf(t)
		feeds = append(feeds, feed)
		loop.Sources = append(loop.Sources, func(add func(string)) error {
			err := feed.Source(func(string) { add(key) })
			// The feed says nothing of a target that does not exist, and the sync must report such a target.
			add(key)
			return err
		})
	}

	serve := func(ctx context.Context) error {
		var running sync.WaitGroup
		for _, feed := range feeds {
			running.Go(func() { feed.Run(ctx) })
		}
		running.Wait()
		return nil
	}
	return controllers.Controller{Loops: []controllers.Loop{loop}, Serve: serve}
}

// feedOf watches one target by its name. An informer would need the permission to list, which certlet does not ask for.
func (c *controller) feedOf(t target) *daemon.Feed[*unstructured.Unstructured] {
	return &daemon.Feed[*unstructured.Unstructured]{
		What: t.String(),
		Open: func(ctx context.Context) (watch.Interface, error) {
			return c.env.Dynamic.Resource(t.GroupVersionResource).Watch(ctx, metav1.SingleObject(metav1.ObjectMeta{Name: t.name}))
		},
	}
}

func (c *controller) sync(ctx context.Context, key string) error {
	// The targets are cluster-scoped, so their Events go on certlet's ServiceAccount. The field path keeps them apart.
	about := daemon.AboutInstance(c.env.Instance)
	about.FieldPath = key

	written, err := c.inject(ctx, c.targets[key])
	if err != nil {
		return c.env.Events.Outcome(ctx, about, nameTarget(key, err))
	}
	if written > 0 {
		c.env.Events.Normal(ctx, about, "Injected", fmt.Sprintf("wrote the caBundle of %s; roots: %d", key, written))
	}
	return c.env.Events.Outcome(ctx, about, nil)
}

// nameTarget adds the target to an error's message, since the Event is not on the target itself.
func nameTarget(key string, err error) error {
	if problem := controllers.AsProblem(err); problem != nil {
		return controllers.Problemf(problem.Reason, "%s was left as it is: %s", key, problem.Message)
	}
	return fmt.Errorf("%s: %w", key, err)
}

// inject returns how many roots it wrote, or zero if the target had them already.
func (c *controller) inject(ctx context.Context, t target) (int, error) {
	client := c.env.Dynamic.Resource(t.GroupVersionResource)
	fetched, err := client.Get(ctx, t.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return 0, controllers.Problemf("TargetNotFound", "it does not exist; certlet will fill it in when it does")
	}
	if err != nil {
		return 0, err
	}

	var obj injectable
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fetched.Object, &obj); err != nil {
		return 0, err
	}
	places := t.places(&obj)
	if len(places) == 0 {
		return 0, controllers.Problemf("NoWebhook", "it has no webhook; add one, or take it out of --inject-targets")
	}

	roots, err := c.roots(ctx, obj.Annotations)
	if err != nil {
		return 0, err
	}
	bundle := pki.EncodeCertificates(pki.Canonical(roots)...)
	outdated := slices.DeleteFunc(places, func(p place) bool { return bytes.Equal(p.value, bundle) })
	if len(outdated) == 0 {
		return 0, nil
	}

	patch, err := bundlePatch(obj.ResourceVersion, outdated, bundle)
	if err != nil {
		return 0, err
	}
	write := throttle.Write{Kind: fetched.GetKind(), Name: t.name, Content: bundle, UndoneBy: diag.LastWriter(fetched)}
	err = c.env.Throttle.Do(ctx, write, func() error {
		_, err := client.Patch(ctx, t.name, types.JSONPatchType, patch, metav1.PatchOptions{})
		return err
	})
	if err != nil {
		return 0, err
	}
	return len(roots), nil
}

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value string `json:"value"`
}

// bundlePatch returns a JSON patch that puts the bundle in each place. The patch fails if the object has changed since
// the given version, because the places are found by their position in a list.
func bundlePatch(resourceVersion string, places []place, bundle []byte) ([]byte, error) {
	patch := []operation{{Op: "replace", Path: "/metadata/resourceVersion", Value: resourceVersion}}
	for _, p := range places {
		patch = append(patch, operation{Op: "add", Path: p.path, Value: base64.StdEncoding.EncodeToString(bundle)})
	}
	return json.Marshal(patch)
}
