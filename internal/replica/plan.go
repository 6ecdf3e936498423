package replica

import (
	"errors"
	"fmt"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/component-base/config"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/cli/permissions"
	"github.com/certlet/certlet/internal/clusterdomain"
	"github.com/certlet/certlet/internal/issuer/ambient"
	"github.com/certlet/certlet/internal/listener"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/rbac"
)

// maxName leaves room for the suffix of the Service <name>-http01.
const maxName = validation.DNS1035LabelMaxLength - len(names.HTTP01Suffix)

// Plan is what the daemon's flags come to, once they have been checked. Making one needs no cluster.
type Plan struct {
	controllers.Instance
	// Grant is all that the daemon should be allowed. Its Rules include the optional ones.
	Grant rbac.Grant
	// Arguments are the flags that were given.
	Arguments   []string
	HTTPAddress string
	// Once is nil unless the daemon exits when its work is done.
	Once *Once

	enabled []plannedController
	// required is what the daemon does not start without: its Rules lack the optional ones.
	required rbac.Grant
	// uses is the union of the parts that the enabled controllers use.
	uses          builtin.Part
	clusterDomain string
	election      config.LeaderElectionConfiguration
	listener      listener.Options
	ambient       ambient.Options
}

type plannedController struct {
	builtin.Descriptor
	grant rbac.Grant
}

// SignerAddress returns where the daemon listens for tenants and pods, or "" if it does not.
func (p *Plan) SignerAddress() string {
	if !p.uses.Has(builtin.Listener) {
		return ""
	}
	return p.listener.Address
}

// CheckName returns why a value of --name cannot name an installation.
func CheckName(name string) error {
	if len(validation.IsDNS1035Label(name)) > 0 || len(name) > maxName {
		return fmt.Errorf("--name: %q must begin with a letter, and hold at most %d lower-case letters, digits and '-'", name, maxName)
	}
	return nil
}

// Plan checks the parsed flags for a daemon that serves this namespace.
func (o *Options) Plan(namespace string) (*Plan, error) {
	instance, err := o.instance(namespace)
	if err != nil {
		return nil, err
	}
	p := &Plan{Instance: instance, HTTPAddress: o.httpAddress, clusterDomain: o.clusterDomain, listener: o.listener, ambient: o.ambient}
	if p.election, err = o.electionIn(namespace); err != nil {
		return nil, err
	}
	if p.Once, err = o.once.plan(); err != nil {
		return nil, err
	}

	enabled, err := selectControllers(o.known, o.selection)
	if err != nil {
		return nil, err
	}
	for _, d := range enabled {
		p.Controllers = append(p.Controllers, d.Name)
		p.uses |= d.Uses
	}
	if err := p.checkSharedFlags(); err != nil {
		return nil, err
	}

	var grants []rbac.Grant
	for _, d := range enabled {
		grant, err := d.Needs(p.Instance)
		if err != nil {
			return nil, err
		}
		p.enabled = append(p.enabled, plannedController{Descriptor: d, grant: grant})
		grants = append(grants, grant)
	}
	p.required = permissions.Union(append(grants, p.frameGrant())...)
	p.Grant = permissions.Union(p.required, rbac.Grant{Rules: p.required.Optional})
	// This comes last, since checking a flag can also tidy its value.
	p.Arguments = o.arguments()
	return p, nil
}

func (o *Options) instance(namespace string) (controllers.Instance, error) {
	if err := CheckName(o.name); err != nil {
		return controllers.Instance{}, err
	}
	if other := o.resourceNamespace; other != "" && other != namespace {
		return controllers.Instance{}, fmt.Errorf(
			"--cluster-resource-namespace=%s differs from --namespace=%s, and certlet reads nothing outside its namespace; remove the flag",
			other, namespace)
	}
	for i, given := range o.serviceAccounts {
		o.serviceAccounts[i] = strings.TrimSpace(given)
		if len(validation.IsDNS1123Subdomain(o.serviceAccounts[i])) > 0 {
			return controllers.Instance{}, fmt.Errorf("--issuer-service-accounts: %q is not the name of a ServiceAccount in this namespace", given)
		}
	}
	return controllers.Instance{
		Namespace:              namespace,
		Name:                   o.name,
		CertManagerCompat:      o.compat,
		CertManagerAnnotations: o.annotations,
		NoLeaderElection:       !o.election.LeaderElect,
		IssuerServiceAccounts:  o.serviceAccounts,
	}, nil
}

func (o *Options) electionIn(namespace string) (config.LeaderElectionConfiguration, error) {
	election := o.election
	if other := election.ResourceNamespace; other != "" && other != namespace {
		return election, fmt.Errorf(
			"--leader-election-namespace=%s differs from --namespace=%s, and certlet keeps its Lease in its own namespace; remove the flag",
			other, namespace)
	}
	if election.ResourceLock != resourcelock.LeasesResourceLock {
		return election, fmt.Errorf("--leader-elect-resource-lock must be %s", resourcelock.LeasesResourceLock)
	}
	election.ResourceNamespace = namespace
	if election.ResourceName == "" {
		election.ResourceName = o.name
	}
	return election, nil
}

// checkSharedFlags checks the flags of the shared parts that are in use.
func (p *Plan) checkSharedFlags() error {
	if p.uses.Has(builtin.ClusterDomain) && p.clusterDomain != "" {
		if _, valid := clusterdomain.Parse(p.clusterDomain); !valid {
			return fmt.Errorf("--cluster-domain: %q is not a domain such as %s", p.clusterDomain, clusterdomain.Default)
		}
	}
	if !p.uses.Has(builtin.Listener) {
		return nil
	}
	if p.Once != nil {
		return errors.New("signer and identities answer callers at any time, so they cannot run with --once or --schedule; use a Deployment")
	}
	return p.listener.Check()
}

// frameGrant is what the daemon needs whichever controllers it runs.
func (p *Plan) frameGrant() rbac.Grant {
	const leases = "leases.coordination.k8s.io"
	rules := []rbacv1.PolicyRule{rbac.Rule("events", "create")}
	if p.election.LeaderElect {
		rules = append(rules,
			// RBAC cannot limit create to a name.
			rbac.Rule(leases, "create"),
			rbac.Named(rbac.Rule(leases, "get", "update", "watch"), p.election.ResourceName))
	}
	for _, name := range p.IssuerServiceAccounts {
		rules = append(rules,
			// A ServiceAccount can carry a policy, which certlet must read.
			rbac.Named(rbac.Rule("serviceaccounts", "get"), name),
			rbac.Named(rbac.Rule("serviceaccounts/token", "create"), name))
	}
	return rbac.Grant{Rules: rules}
}
