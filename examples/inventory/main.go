// Command inventory is certlet with one more controller, which warns of each
// Service that has no certificate. It gets --controllers, its part of certlet
// rbac, leader election and confinement from the frame.
package main

import (
	"context"
	"os"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/certlet/certlet/cmd/certlet/app"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
	"github.com/certlet/certlet/pkg/rbac"
)

func main() {
	os.Exit(app.Main(app.Config{Controllers: []controllers.Descriptor{{
		Name: "inventory",
		Needs: func(controllers.Instance) (rbac.Grant, error) {
			return rbac.Grant{Rules: []rbacv1.PolicyRule{rbac.Rule("services", "list", "watch")}}, nil
		},
		New: build,
	}}}))
}

func build(env controllers.Env) (controllers.Controller, error) {
	services := informers.For[*corev1.Service](env.Informers, informers.Resource{Group: env.Client.CoreV1().RESTClient(), Name: "services"})
	sync := func(ctx context.Context, name string) error {
		service := services.Get(ctx, name)
		if service == nil {
			return nil
		}
		var problem error
		if service.Annotations["certlet.io/serving-cert-secret"] == "" {
			problem = controllers.Problemf("NoCertificate", "the Service has no certificate; annotate it with certlet.io/serving-cert-secret")
		}
		return env.Events.Outcome(ctx, controllers.Ref("v1", "Service", service), problem)
	}
	loop := controllers.Loop{Name: "inventory", Sources: []informers.Source{services.Names()}, Sync: sync}
	return controllers.Controller{Loops: []controllers.Loop{loop}}, nil
}
