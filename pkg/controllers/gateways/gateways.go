// Package gateways keeps a Certificate for each TLS Secret of an annotated Gateway.
package gateways

import (
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/derived"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
	"github.com/certlet/certlet/pkg/rbac"
)

var resource = derived.GatewayAPI.WithResource("gateways")

// Descriptor describes the gateways controller.
func Descriptor() builtin.Descriptor {
	return builtin.Descriptor{
		Name:  "gateways",
		OptIn: true,
		Needs: func(instance controllers.Instance) (rbac.Grant, error) {
			return derived.Needs(instance, rbac.Rule(resource.GroupResource().String(), "list", "watch")), nil
		},
		Uses: builtin.Objects,
		New: func(env builtin.Env) (controllers.Controller, error) {
			loop := derived.Parents[*derived.Listeners]{
				Name:       "gateways",
				APIVersion: resource.GroupVersion().String(),
				Kind:       "Gateway",
				Cache:      informers.Custom(env.Informers, resource, "", derived.ReadListeners),
				Asks:       names.IssuerAnnotation,
				Wanted:     derived.ForListeners(env.Instance),
				RouteThrough: func(gateway *derived.Listeners) spec.ParentRef {
					return spec.ParentRef{Kind: "Gateway", Name: gateway.Name}
				},
			}.Loop(env)
			return controllers.Controller{Loops: []controllers.Loop{loop}}, nil
		},
	}
}
