package app

import (
	"slices"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/certlet/certlet/internal/controllers/clusterdomain"
	"github.com/certlet/certlet/internal/controllers/expiries"
	"github.com/certlet/certlet/internal/controllers/identities"
	"github.com/certlet/certlet/internal/controllers/routes"
	"github.com/certlet/certlet/internal/controllers/signer"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/controllers/bundles"
	"github.com/certlet/certlet/pkg/controllers/cainjector"
	"github.com/certlet/certlet/pkg/controllers/certificates"
	"github.com/certlet/certlet/pkg/controllers/challenges"
	"github.com/certlet/certlet/pkg/controllers/csrapprover"
	"github.com/certlet/certlet/pkg/controllers/gateways"
	"github.com/certlet/certlet/pkg/controllers/ingresses"
	"github.com/certlet/certlet/pkg/controllers/issuers"
	"github.com/certlet/certlet/pkg/controllers/kubeconfigs"
	"github.com/certlet/certlet/pkg/controllers/orders"
	"github.com/certlet/certlet/pkg/controllers/rollouts"
	"github.com/certlet/certlet/pkg/controllers/services"
)

// coreControllers are the built-in ones whose names no outside controller may take.
func coreControllers() []controllers.Descriptor {
	return []controllers.Descriptor{
		issuers.Descriptor(),
		certificates.Descriptor(),
		services.Descriptor(),
		ingresses.Descriptor(),
		orders.Descriptor(),
		challenges.Descriptor(),
		bundles.Descriptor(),
		rollouts.Descriptor(),
		kubeconfigs.Descriptor(),
		gateways.Descriptor(),
		cainjector.Descriptor(),
		csrapprover.Descriptor(),
	}
}

// yieldingControllers are the other built-in ones, and the place for a new one. An outside controller keeps
// its name and its flags if one of these has the same.
func (o *options) yieldingControllers() []controllers.Descriptor {
	return []controllers.Descriptor{
		expiries.Descriptor(),
		routes.Descriptor(),
		signer.Descriptor(&o.listener),
		identities.Descriptor(&o.listener, &o.identities),
	}
}

// offer makes the built-in controllers known, and those of another main, and declares their flags.
func (o *options) offer(outside []controllers.Descriptor) {
	o.known = append(coreControllers(), outside...)
	for _, d := range o.known {
		if d.AddFlags != nil {
			d.AddFlags(o.flags)
		}
	}
	for _, d := range o.yieldingControllers() {
		if slices.ContainsFunc(outside, func(other controllers.Descriptor) bool { return other.Name == d.Name }) {
			continue
		}
		o.known, o.builtin = append(o.known, d), append(o.builtin, d.Name)
		if d.AddFlags != nil {
			o.addYielding(d.AddFlags)
		}
	}
}

// addYielding declares flags, but for those that an outside controller has declared.
func (o *options) addYielding(addFlags func(*pflag.FlagSet)) {
	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	addFlags(own)
	o.flags.AddFlagSet(own)
}

// runsBuiltin reports whether the plan has this one of yieldingControllers, and not an outside one of its name.
func (o *options) runsBuiltin(p *plan, name string) bool {
	return slices.Contains(o.builtin, name) && slices.Contains(p.Controllers, name)
}

// listens reports whether the plan has the signing listener.
func (o *options) listens(p *plan) bool {
	return o.runsBuiltin(p, signer.Name) || o.runsBuiltin(p, identities.Name)
}

// prepareSigning gives signer and identities what only the running daemon knows.
func (o *options) prepareSigning(p *plan, server *rest.Config) {
	if o.listens(p) {
		o.listener.Credentials, o.listener.ClusterDomain = server, clusterdomain.Find(o.flags.Lookup("cluster-domain").Value.String())
	}
	if o.runsBuiltin(p, identities.Name) {
		o.identities.ApplyTo(&p.Instance, o.listener.ClusterDomain)
	}
}
