package rig

import (
	_ "embed"
	"sync"

	"github.com/certlet/certlet/test/programs"
)

var (
	//go:embed routes.yaml
	routeAPI        string
	installRouteAPI sync.Once
)

// InstallRoutes gives the cluster a stand-in for OpenShift's Route API, once, and waits until the team can use it.
func (t *Team) InstallRoutes() {
	t.Helper()
	installRouteAPI.Do(func() { t.Apply(routeAPI, t.AsClusterAdmin()) })
	t.Eventually(func() error {
		_, err := t.Try("", Program(t.TB, programs.Kubectl), "get", "routes.route.openshift.io")
		return err
	})
}
