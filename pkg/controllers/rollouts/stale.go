package rollouts

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/daemon/throttle"
	"github.com/certlet/certlet/internal/pods"
	"github.com/certlet/certlet/internal/served"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// restartIfStale restarts a workload of which a pod still serves an earlier certificate. It writes nothing to any other workload.
// So the record of the pods' content is that of the last restart, and it keeps a certificate from causing a second one.
func (c *controller) restartIfStale(ctx context.Context, w *workload) error {
	if !slices.Contains(c.env.Controllers, served.Controller) {
		return controllers.Problemf("NeedsProbes", `%s: %s restarts nothing without the %s controller; add it to --controllers, or write "true"`,
			names.RestartAnnotation, pods.RestartIfStale, served.Controller)
	}

	content, _ := w.compare(ctx, c.env.Clock.Now(), func(u use) (storage.Data, bool) { return c.written(ctx, u) })
	var problem error
	for _, u := range w.uses {
		finding := c.findingFor(ctx, w, u)
		if finding.Stale && w.differsIn(u, content) {
			if err := c.restart(ctx, w, content, throttle.Cheap); err != nil {
				return err
			}
			c.reportRestart(ctx, w, finding.Text)
			return nil
		}
		if finding.Stale && w.rolledOut {
			problem = controllers.Problemf("StillStale", "%s. certlet restarts a workload only once for each change of Secret %s; "+
				"restart it with kubectl rollout restart, and check that the program reads that Secret", finding.Text, u.Name)
		}
		if !finding.Stale && finding.Text != "" {
			problem = controllers.Problemf("CannotProbe", `certlet cannot tell whether the pods load Secret %s, so it will not restart them: %s. `+
				`To restart them at each renewal, write %s: "true"`, u.Name, finding.Text, names.RestartAnnotation)
		}
	}

	if err := c.followRestart(ctx, w, w.running); err != nil {
		return err
	}
	return problem
}

// findingFor returns what the probes have found of the certificate that is now in a Secret.
func (c *controller) findingFor(ctx context.Context, w *workload, u use) served.Finding {
	if u.Kind != pods.Secret {
		return served.Finding{}
	}
	secret := c.secrets.Own().Get(ctx, u.Name)
	if secret == nil {
		return served.Finding{}
	}
	return c.env.Served.Of(ctx, u.Name, secret.Data[corev1.TLSCertKey], pods.Workload{Kind: c.kind, Name: w.Name})
}

// differsIn reports whether a use has other content than at the last restart.
func (w *workload) differsIn(u use, content digests) bool {
	for path, current := range content {
		if u.covers(path) && current != w.running[path] {
			return true
		}
	}
	return false
}
