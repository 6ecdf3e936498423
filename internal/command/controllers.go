package command

import (
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/pkg/controllers/bundles"
	"github.com/certlet/certlet/pkg/controllers/cainjector"
	"github.com/certlet/certlet/pkg/controllers/certificates"
	"github.com/certlet/certlet/pkg/controllers/challenges"
	"github.com/certlet/certlet/pkg/controllers/csrapprover"
	"github.com/certlet/certlet/pkg/controllers/expiries"
	"github.com/certlet/certlet/pkg/controllers/gateways"
	"github.com/certlet/certlet/pkg/controllers/identities"
	"github.com/certlet/certlet/pkg/controllers/ingresses"
	"github.com/certlet/certlet/pkg/controllers/issuers"
	"github.com/certlet/certlet/pkg/controllers/kubeconfigs"
	"github.com/certlet/certlet/pkg/controllers/listenersets"
	"github.com/certlet/certlet/pkg/controllers/orders"
	"github.com/certlet/certlet/pkg/controllers/probes"
	"github.com/certlet/certlet/pkg/controllers/rollouts"
	"github.com/certlet/certlet/pkg/controllers/routes"
	"github.com/certlet/certlet/pkg/controllers/services"
	"github.com/certlet/certlet/pkg/controllers/signer"
)

// Controllers is the list of the built-in controllers. Each call returns new Descriptors, since those hold their flags' values.
func Controllers() []builtin.Descriptor {
	return []builtin.Descriptor{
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
		listenersets.Descriptor(),
		cainjector.Descriptor(),
		csrapprover.Descriptor(),
		expiries.Descriptor(),
		routes.Descriptor(),
		signer.Descriptor(),
		identities.Descriptor(),
		probes.Descriptor(),
	}
}
