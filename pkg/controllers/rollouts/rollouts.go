// Package rollouts restarts annotated workloads when something that they use,
// and that certlet writes, has changed.
package rollouts

import (
	"context"
	"maps"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/daemon/throttle"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/pods"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
	"github.com/certlet/certlet/pkg/rbac"
)

// A restart waits until nothing has changed for quietPeriod, but no longer than maxDelay.
const (
	quietPeriod = 10 * time.Second
	maxDelay    = 2 * time.Minute
)

// Descriptor describes the rollouts controller.
func Descriptor() builtin.Descriptor {
	return builtin.Descriptor{
		Name:  "rollouts",
		OptIn: true,
		Needs: func(controllers.Instance) (rbac.Grant, error) {
			return rbac.Grant{Rules: []rbacv1.PolicyRule{
				rbac.Rule("secrets", "list", "watch"),
				rbac.Rule("configmaps", "list", "watch"),
				rbac.Rule("deployments.apps", "list", "watch", "patch"),
				rbac.Rule("statefulsets.apps", "list", "watch", "patch"),
				rbac.Rule("daemonsets.apps", "list", "watch", "patch"),
			}}, nil
		},
		Uses: builtin.Secrets | builtin.ConfigMaps,
		New: func(env builtin.Env) (controllers.Controller, error) {
			return controllers.Controller{Loops: []controllers.Loop{
				loop(env, "Deployment", fromDeployment),
				loop(env, "StatefulSet", fromStatefulSet),
				loop(env, "DaemonSet", fromDaemonSet),
			}}, nil
		},
	}
}

// controller serves one kind of workload.
type controller struct {
	env            builtin.Env
	kind, resource string
	workloads      *informers.Cache[*workload]
	secrets        *storage.Secrets
	configMaps     *storage.ConfigMaps
	// bursts are indexed by the name of the workload.
	bursts map[string]burst
	// restarts are those that have yet to finish, by the name of the workload. A tool that replaces a whole workload also
	// removes the annotation that says so.
	restarts map[string]unfinished
}

// burst is a run of changes that has not led to a restart yet.
type burst struct {
	content     digests
	first, last time.Time
}

func loop[T informers.Object](env builtin.Env, kind string, convert func(T) *workload) controllers.Loop {
	resource := strings.ToLower(kind) + "s"
	c := &controller{
		env:        env,
		kind:       kind,
		resource:   resource,
		workloads:  informers.Converted(env.Informers, informers.Resource{Group: env.Client.AppsV1().RESTClient(), Name: resource}, convert),
		secrets:    env.Secrets,
		configMaps: env.ConfigMaps,
		bursts:     map[string]burst{},
		restarts:   map[string]unfinished{},
	}
	// The loop has one worker, so the maps need no lock.
	return controllers.Loop{Name: "rollouts-" + resource, Sources: []informers.Source{c.workloads.Names()}, Sync: c.sync, Workers: 1}
}

func (c *controller) sync(ctx context.Context, name string) error {
	w := c.workloads.Get(ctx, name)
	if w == nil {
		delete(c.bursts, name)
		delete(c.restarts, name)
		return nil
	}
	err := c.restartIfChanged(ctx, w)
	return c.env.Events.Outcome(ctx, controllers.Ref("apps/v1", c.kind, w), err)
}

func (c *controller) restartIfChanged(ctx context.Context, w *workload) error {
	if w.invalid != nil {
		return controllers.Problemf("InvalidAnnotation", "%v", w.invalid)
	}
	if w.restart == pods.RestartIfStale {
		return c.restartIfStale(ctx, w)
	}

	content, changed := w.compare(ctx, c.env.Clock.Now(), func(u use) (storage.Data, bool) { return c.written(ctx, u) })
	if len(changed) == 0 {
		delete(c.bursts, w.Name)
		return c.followRestart(ctx, w, content)
	}

	if due := c.due(w.Name, content); c.env.Clock.Now().Before(due) {
		controllers.WakeAt(ctx, due)
		return nil
	}

	if err := c.restart(ctx, w, content, throttle.Cheap); err != nil {
		return err
	}
	delete(c.bursts, w.Name)
	c.reportRestart(ctx, w, "these changed: "+strings.Join(changed, ", "))
	return nil
}

func (c *controller) reportRestart(ctx context.Context, w *workload, cause string) {
	about := controllers.Ref("apps/v1", c.kind, w)
	if w.held != "" {
		c.env.Events.Warning(ctx, about, "RestartHeld", "a restart was asked for, but "+w.held+"; "+cause)
		return
	}
	c.env.Events.Normal(ctx, about, "Restarted", "began a rolling restart, since "+cause)
}

// written returns the keys that certlet has written in a Secret or ConfigMap, and whether the object exists.
func (c *controller) written(ctx context.Context, u use) (data storage.Data, exists bool) {
	if u.Kind == pods.Secret {
		return c.writtenInSecret(ctx, u.Name)
	}
	return c.writtenInConfigMap(ctx, u.Name)
}

func (c *controller) writtenInSecret(ctx context.Context, name string) (data storage.Data, exists bool) {
	s := c.secrets.Own().Get(ctx, name)
	if s == nil {
		return nil, c.secrets.Version(ctx, name) != ""
	}
	data = storage.Data{}
	for key := range storage.Owners(s) {
		data[key] = s.Data[key]
	}
	return data, true
}

func (c *controller) writtenInConfigMap(ctx context.Context, name string) (data storage.Data, exists bool) {
	cm := c.configMaps.Own().Get(ctx, name)
	if cm == nil {
		return nil, c.configMaps.Version(ctx, name) != ""
	}
	data = storage.Data{}
	for key := range storage.Owners(cm) {
		// A key is in only one of the two maps.
		data[key] = append([]byte(cm.Data[key]), cm.BinaryData[key]...)
	}
	return data, true
}

// due adds the content to the workload's burst of changes, and returns when the workload is to be restarted.
func (c *controller) due(name string, content digests) time.Time {
	b := c.bursts[name]
	if !maps.Equal(b.content, content) {
		now := c.env.Clock.Now()
		b = burst{content: content, first: dates.Earliest(b.first, now), last: now}
		c.bursts[name] = b
	}
	return dates.Earliest(b.last.Add(quietPeriod), b.first.Add(maxDelay))
}
