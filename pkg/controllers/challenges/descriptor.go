package challenges

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/rbac"
)

type options struct {
	address         string
	dnsNameservers  []string
	recursiveOnly   bool
	httpNameservers []string
	gatewayAPI      bool
	webhookGroups   []string
}

// Descriptor describes the challenges controller.
func Descriptor() builtin.Descriptor {
	o := new(options)
	var flags *pflag.FlagSet
	return builtin.Descriptor{
		Name: "challenges",
		AddFlags: func(f *pflag.FlagSet) {
			flags = f
			f.StringVar(&o.address, "http01-address", ":8089", "Where to answer ACME HTTP-01 challenges. Port 0 picks a free one.")
			f.StringSliceVar(&o.dnsNameservers, "dns01-recursive-nameservers", nil,
				"The DNS resolvers for DNS-01, as host:port. By default they are read from resolv.conf.")
			f.BoolVar(&o.recursiveOnly, "dns01-recursive-nameservers-only", false,
				"Check DNS-01 records only with the recursive resolvers, and never ask the authoritative servers.")
			f.StringSliceVar(&o.httpNameservers, "acme-http01-solver-nameservers", nil,
				"The DNS resolvers for the HTTP-01 self-check, as host:port. By default they are read from resolv.conf.")
			f.BoolVar(&o.gatewayAPI, "enable-gateway-api", false,
				"Let HTTP-01 use HTTPRoutes. On by default with the gateways or listenersets controller.")
			f.StringSliceVar(&o.webhookGroups, "dns01-webhook-groups", nil,
				"The API groups of the DNS-01 webhook solvers that Issuers may use. This needs a ClusterRole.")
		},
		Needs: func(instance controllers.Instance) (rbac.Grant, error) {
			if !flags.Changed("enable-gateway-api") {
				o.gatewayAPI = slices.Contains(instance.Controllers, "gateways") || slices.Contains(instance.Controllers, "listenersets")
			}
			if err := o.normalizeNameservers(); err != nil {
				return rbac.Grant{}, err
			}
			return o.grant()
		},
		Uses:                 builtin.Secrets,
		ServesFromOwnSecrets: true,
		New:                  func(env builtin.Env) (controllers.Controller, error) { return build(env, o), nil },
	}
}

// normalizeNameservers gives each nameserver the form host:port.
func (o *options) normalizeNameservers() error {
	for _, servers := range [][]string{o.dnsNameservers, o.httpNameservers} {
		for i, server := range servers {
			address, err := spec.NameserverAddress(strings.TrimSpace(server))
			if err != nil {
				return fmt.Errorf("the nameserver %q %w", server, err)
			}
			servers[i] = address
		}
	}
	return nil
}

func (o *options) grant() (rbac.Grant, error) {
	grant := rbac.Grant{Rules: []rbacv1.PolicyRule{
		rbac.Rule("secrets", "get", "list", "watch", "update", "delete"),
		rbac.Rule("ingresses.networking.k8s.io", "get", "create", "update", "delete"),
	}}
	if o.gatewayAPI {
		grant.Rules = append(grant.Rules, rbac.Rule(httpRoutes.GroupResource().String(), "create", "delete"))
	}
	for _, group := range o.webhookGroups {
		// For one of Kubernetes' own groups, the rule would allow creating any object in that group.
		builtIn := !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io")
		if builtIn || len(validation.IsDNS1123Subdomain(group)) > 0 {
			return grant, fmt.Errorf("--dns01-webhook-groups: %q is not a solver's groupName, such as acme.example.com", group)
		}
		// A solver's name is its resource, and is known only to the Issuers.
		grant.ClusterRules = append(grant.ClusterRules, rbac.Rule("*."+group, "create"))
	}
	return grant, nil
}
