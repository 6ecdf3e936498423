package app

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/component-base/config"
	configoptions "k8s.io/component-base/config/options"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register" // --logging-format=json

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/cli/permissions"
	"github.com/certlet/certlet/internal/controllers/identities"
	"github.com/certlet/certlet/internal/controllers/listener"
	"github.com/certlet/certlet/internal/issuer/ambient"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/rbac"
)

// maxName leaves room for the suffix of the Service <name>-http01.
const maxName = validation.DNS1035LabelMaxLength - len(names.HTTP01Suffix)

// options is the daemon's flags. The subcommands that describe a daemon take them too.
type options struct {
	*connection
	flags *pflag.FlagSet
	known []controllers.Descriptor
	// builtin are the names of the yieldingControllers that no outside one has displaced.
	builtin    []string
	listener   listener.Config
	identities identities.Options
	ambient    ambient.Options

	name              string
	selection         []string
	serviceAccounts   []string
	compat            bool
	httpAddress       string
	resourceNamespace string
	once              onceOptions
	election          config.LeaderElectionConfiguration
	logging           *logsapi.LoggingConfiguration

	// pollLease is no flag: the daemon has found that it may not watch its Lease.
	pollLease bool
}

func newOptions(outside []controllers.Descriptor) *options {
	o := &options{
		connection: newConnection(),
		flags:      pflag.NewFlagSet("daemon", pflag.ContinueOnError),
		logging:    logsapi.NewLoggingConfiguration(),
		election: config.LeaderElectionConfiguration{
			LeaderElect:   true,
			LeaseDuration: metav1.Duration{Duration: 15 * time.Second},
			RenewDeadline: metav1.Duration{Duration: 10 * time.Second},
			RetryPeriod:   metav1.Duration{Duration: 2 * time.Second},
			ResourceLock:  resourcelock.LeasesResourceLock,
		},
	}
	o.offer(outside)
	var defaults, optIn []string
	for _, d := range o.known {
		if d.OptIn {
			optIn = append(optIn, d.Name)
		} else {
			defaults = append(defaults, d.Name)
		}
	}
	o.flags.StringSliceVar(&o.selection, "controllers", []string{"*"}, fmt.Sprintf(
		"The controllers to run: a name adds one, -name takes one away, and * is %s. Opt-in: %s.", strings.Join(defaults,
			", "), strings.Join(optIn, ", ")))
	o.flags.StringVar(&o.name, "name", names.DefaultInstance, "Names the ServiceAccount, Role, RoleBinding, Lease and Deployment.")
	o.flags.StringVar(&o.httpAddress, "http-address", ":9402", "Where to serve /metrics, /healthz and /readyz. Port 0 picks a free one.")
	o.flags.BoolVar(&o.compat, "cert-manager-compat", false,
		"Also serve cert-manager's Issuers, Certificates and annotations in the namespace.")
	o.flags.StringVar(&o.resourceNamespace, "cluster-resource-namespace", "", "Accepted, as cert-manager has it, if equal to --namespace.")
	o.addYielding(o.once.addFlags)
	o.addYielding(o.ambient.AddFlags)
	o.addYielding(func(flags *pflag.FlagSet) {
		flags.StringSliceVar(&o.serviceAccounts, "issuer-service-accounts", nil,
			"The ServiceAccounts whose tokens Issuers may request, as a remote Issuer does, and Vault's Kubernetes login. "+
				"The Role names just these.")
	})
	configoptions.BindLeaderElectionFlags(&o.election, o.flags)
	for alias, flag := range map[string]string{
		"leader-election-namespace":      "leader-elect-resource-namespace",
		"leader-election-lease-duration": "leader-elect-lease-duration",
		"leader-election-renew-deadline": "leader-elect-renew-deadline",
		"leader-election-retry-period":   "leader-elect-retry-period",
	} {
		o.flags.Var(o.flags.Lookup(flag).Value, alias, "cert-manager's spelling of --"+flag+".")
	}
	logging := pflag.NewFlagSet("logging", pflag.ContinueOnError)
	logsapi.AddFlags(o.logging, logging)
	logging.VisitAll(func(flag *pflag.Flag) {
		// Those take a feature gate, and certlet has none.
		if !strings.HasPrefix(flag.Usage, "[Alpha]") {
			o.flags.AddFlag(flag)
		}
	})
	return o
}

// plan is what the flags come to.
type plan struct {
	controllers.Instance
	enabled []controllers.Descriptor
	// grants holds each enabled controller's own, and grant is all that the daemon needs.
	grants []rbac.Grant
	grant  rbac.Grant
}

func checkName(name string) error {
	if len(validation.IsDNS1035Label(name)) > 0 || len(name) > maxName {
		return fmt.Errorf("--name: %q must begin with a letter, and hold at most %d lower-case letters, digits and '-'", name, maxName)
	}
	return nil
}

// plan checks the flags, once the namespace is settled.
func (o *options) plan() (*plan, error) {
	if err := checkName(o.name); err != nil {
		return nil, err
	}
	if other := o.resourceNamespace; other != "" && other != o.namespace {
		return nil, fmt.Errorf("--cluster-resource-namespace=%s differs from --namespace=%s, and certlet reads nothing outside its namespace; "+
			"remove the flag", other, o.namespace)
	}
	if other := o.election.ResourceNamespace; other != "" && other != o.namespace {
		return nil, fmt.Errorf("--leader-election-namespace=%s differs from --namespace=%s, and certlet keeps its Lease in its own namespace; "+
			"remove the flag", other, o.namespace)
	}
	if o.election.ResourceLock != resourcelock.LeasesResourceLock {
		return nil, fmt.Errorf("--leader-elect-resource-lock must be %s", resourcelock.LeasesResourceLock)
	}
	if o.election.ResourceNamespace = o.namespace; o.election.ResourceName == "" {
		o.election.ResourceName = o.name
	}

	for i, name := range o.serviceAccounts {
		if o.serviceAccounts[i] = strings.TrimSpace(name); len(validation.IsDNS1123Subdomain(o.serviceAccounts[i])) > 0 {
			return nil, fmt.Errorf("--issuer-service-accounts: %q is not the name of a ServiceAccount in this namespace", name)
		}
	}

	if err := o.once.check(); err != nil {
		return nil, err
	}

	enabled, err := selectControllers(o.known, o.selection)
	if err != nil {
		return nil, err
	}
	p := &plan{enabled: enabled, Instance: controllers.Instance{
		Namespace: o.namespace, Name: o.name, CertManagerCompat: o.compat, NoLeaderElection: !o.election.LeaderElect,
		IssuerServiceAccounts: o.serviceAccounts,
	}}
	for _, d := range enabled {
		p.Controllers = append(p.Controllers, d.Name)
	}
	if o.once.enabled && o.listens(p) {
		return nil, errors.New("signer and identities answer callers at any time, so they cannot run with --once or --schedule; use a Deployment")
	}
	for _, d := range enabled {
		grant, err := d.Needs(p.Instance)
		if err != nil {
			return nil, err
		}
		p.grants = append(p.grants, grant)
	}
	p.grant = permissions.Union(append(slices.Clone(p.grants), o.frameGrant())...)
	return p, nil
}

// frameGrant is what the daemon needs whichever controllers it runs.
func (o *options) frameGrant() rbac.Grant {
	rules := []rbacv1.PolicyRule{rbac.Rule("events", "create")}
	if o.election.LeaderElect {
		// RBAC cannot limit create to a name.
		rules = append(rules, rbac.Rule(leases, "create"), rbac.Named(rbac.Rule(leases, "get", "update"), o.election.ResourceName))
		rules = append(rules, o.leaseWatch())
	}
	for _, name := range o.serviceAccounts {
		// get is for the policy on it.
		rules = append(rules, rbac.Named(rbac.Rule("serviceaccounts", "get"), name),
			rbac.Named(rbac.Rule("serviceaccounts/token", "create"), name))
	}
	return rbac.Grant{Rules: rules}
}

// arguments returns the daemon's flags that were given, in a form that parses to the same.
func (o *options) arguments() []string {
	var args []string
	o.flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed {
			return
		}
		value := flag.Value.String()
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			value = strings.Join(list.GetSlice(), ",")
		}
		args = append(args, "--"+flag.Name+"="+value)
	})
	return args
}
