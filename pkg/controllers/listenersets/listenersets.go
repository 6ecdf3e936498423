// Package listenersets keeps a Certificate for each TLS Secret of a ListenerSet that is annotated, or whose Gateway is.
package listenersets

import (
	"context"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/derived"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
	"github.com/certlet/certlet/pkg/rbac"
)

var (
	listenerSets = derived.GatewayAPI.WithResource("listenersets")
	gateways     = derived.GatewayAPI.WithResource("gateways")
)

// Descriptor describes the listenersets controller.
func Descriptor() builtin.Descriptor {
	return builtin.Descriptor{
		Name:  "listenersets",
		OptIn: true,
		Needs: func(instance controllers.Instance) (rbac.Grant, error) {
			grant := derived.Needs(instance, rbac.Rule(listenerSets.GroupResource().String(), "list", "watch"))
			// A ListenerSet that names no Issuer has that of its Gateway.
			grant.Rules = append(grant.Rules, rbac.Rule(gateways.GroupResource().String(), "list", "watch"))
			return grant, nil
		},
		Uses: builtin.Objects,
		New:  func(env builtin.Env) (controllers.Controller, error) { return build(env), nil },
	}
}

func build(env builtin.Env) controllers.Controller {
	parents := gatewayCache{informers.Custom(env.Informers, gateways, "", derived.ReadListeners)}
	loop := derived.Parents[*derived.Listeners]{
		Name:         "listenersets",
		APIVersion:   derived.GatewayAPI.String(),
		Kind:         "ListenerSet",
		Cache:        informers.Custom(env.Informers, listenerSets, "", derived.ReadListeners),
		Asks:         names.IssuerAnnotation,
		Wanted:       derived.ForListeners(env.Instance),
		Inherit:      parents.annotationsFor,
		RouteThrough: routeThrough,
	}.Loop(env)
	return controllers.Controller{Loops: []controllers.Loop{loop}}
}

type gatewayCache struct {
	cache *informers.Cache[*derived.Listeners]
}

// annotationsFor returns the annotations of a ListenerSet's Gateway. certlet cannot read a Gateway in another namespace.
func (g gatewayCache) annotationsFor(ctx context.Context, set *derived.Listeners) (map[string]string, error) {
	ref := set.Spec.ParentRef
	if ref.Namespace != "" && ref.Namespace != set.Namespace {
		return nil, nil
	}
	gateway := g.cache.Get(ctx, ref.Name)
	if gateway == nil {
		return nil, controllers.Problemf(derived.NoCertificate, "it names no Issuer and there is no Gateway %s to take one from, "+
			"so its Certificates stay as they are; create that Gateway, or add the annotation %s", ref.Name, names.IssuerAnnotation)
	}
	return gateway.Annotations, nil
}

// routeThrough returns the ListenerSet itself, unless it asks for its Gateway because it has no listener for plain HTTP.
func routeThrough(set *derived.Listeners) spec.ParentRef {
	if certmanager.IsTrue(set.Annotations[certmanager.ParentRefFallback]) {
		return spec.ParentRef{Kind: "Gateway", Namespace: set.Spec.ParentRef.Namespace, Name: set.Spec.ParentRef.Name}
	}
	return spec.ParentRef{Kind: "ListenerSet", Name: set.Name}
}
