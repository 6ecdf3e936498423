package app

import (
	"slices"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/certlet/certlet/internal/controllers/clusterdomain"
	"github.com/certlet/certlet/internal/controllers/identities"
	"github.com/certlet/certlet/internal/controllers/signer"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/controllers/expiries"
	"github.com/certlet/certlet/pkg/controllers/routes"
)

// laterControllers are the built-in ones that came after the first release. An outside controller keeps
// its name and its flags if one of these takes the same.
func (o *options) laterControllers() []controllers.Descriptor {
	return []controllers.Descriptor{
		expiries.Descriptor(),
		routes.Descriptor(),
		signer.Descriptor(&o.listener),
		identities.Descriptor(&o.listener, &o.identities),
	}
}

// offer makes the built-in controllers known, and those of another main, and declares their flags.
func (o *options) offer(outside []controllers.Descriptor) {
	o.known = append(builtinControllers(), outside...)
	for _, d := range o.known {
		if d.AddFlags != nil {
			d.AddFlags(o.flags)
		}
	}
	for _, d := range o.laterControllers() {
		if slices.ContainsFunc(outside, func(other controllers.Descriptor) bool { return other.Name == d.Name }) {
			continue
		}
		o.known, o.later = append(o.known, d), append(o.later, d.Name)
		if d.AddFlags != nil {
			// AddFlagSet passes over a flag that exists.
			own := pflag.NewFlagSet(d.Name, pflag.ContinueOnError)
			d.AddFlags(own)
			o.flags.AddFlagSet(own)
		}
	}
}

// runsLater reports whether the plan has this one of laterControllers.
func (o *options) runsLater(p *plan, name string) bool {
	return slices.Contains(o.later, name) && slices.Contains(p.Controllers, name)
}

// listens reports whether the plan has the signing listener.
func (o *options) listens(p *plan) bool {
	return o.runsLater(p, signer.Name) || o.runsLater(p, identities.Name)
}

// prepareSigning gives signer and identities what only the running daemon knows.
func (o *options) prepareSigning(p *plan, server *rest.Config) {
	if o.listens(p) {
		o.listener.Credentials, o.listener.ClusterDomain = server, clusterdomain.Find(o.flags.Lookup("cluster-domain").Value.String())
	}
	if o.runsLater(p, identities.Name) {
		o.identities.ApplyTo(&p.Instance, o.listener.ClusterDomain)
	}
}
