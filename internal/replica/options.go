package replica

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/component-base/config"
	configoptions "k8s.io/component-base/config/options"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register" // --logging-format=json

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/builtin"
	"github.com/certlet/certlet/internal/cli/help"
	"github.com/certlet/certlet/internal/clusterdomain"
	"github.com/certlet/certlet/internal/issuer/ambient"
	"github.com/certlet/certlet/internal/listener"
)

// Options are the daemon's flags. The subcommands that describe a daemon, such as rbac, take them too.
type Options struct {
	Flags   *pflag.FlagSet
	Logging *logsapi.LoggingConfiguration

	known             []builtin.Descriptor
	selection         []string
	name              string
	httpAddress       string
	compat            bool
	annotations       bool
	resourceNamespace string
	serviceAccounts   []string
	clusterDomain     string
	election          config.LeaderElectionConfiguration
	listener          listener.Options
	ambient           ambient.Options
	once              onceOptions
}

// NewOptions declares the flags of a daemon that offers these controllers. It fails if a name or a flag is taken twice.
func NewOptions(known []builtin.Descriptor) (*Options, error) {
	o := &Options{
		Flags:   pflag.NewFlagSet("daemon", pflag.ContinueOnError),
		Logging: logsapi.NewLoggingConfiguration(),
		known:   known,
	}
	o.addInstanceFlags()
	o.ambient.AddFlags(o.Flags)
	help.Group(o.Flags, "Flags of the daemon")
	o.once.addFlags(o.Flags)
	help.Group(o.Flags, "Flags of a daemon that runs as a job")
	o.listener.AddFlags(o.Flags)
	help.Group(o.Flags, "Flags of a daemon that signs for tenants and pods")
	o.addElectionFlags()
	help.Group(o.Flags, "Flags for the daemon's leader election")
	o.addLoggingFlags()
	help.Group(o.Flags, "Flags for the daemon's log")
	if err := o.addControllers(); err != nil {
		return nil, err
	}
	return o, nil
}

func (o *Options) addInstanceFlags() {
	var defaults, optIn []string
	for _, d := range o.known {
		if d.OptIn {
			optIn = append(optIn, d.Name)
		} else {
			defaults = append(defaults, d.Name)
		}
	}
	o.Flags.StringSliceVar(&o.selection, "controllers", []string{"*"},
		fmt.Sprintf("The controllers to run. NAME adds a controller, -NAME removes it, and * stands for %s. These are off by default: %s.",
			strings.Join(defaults, ", "), strings.Join(optIn, ", ")))
	o.Flags.StringVar(&o.name, "name", names.DefaultInstance,
		"The name of certlet's ServiceAccount, Role, RoleBinding, Lease and Deployment.")
	o.Flags.StringVar(&o.httpAddress, "http-address", ":9402", "Where to serve /metrics, /healthz and /readyz. Port 0 picks a free one.")
	o.Flags.BoolVar(&o.compat, "cert-manager-compat", false,
		"Also serve cert-manager's Issuers, Certificates and annotations in the namespace.")
	o.Flags.BoolVar(&o.annotations, "cert-manager-annotations", false,
		"Serve cert-manager's annotations on Ingresses, Gateways and ListenerSets. Needs none of its CRDs, and no other permission.")
	o.Flags.StringVar(&o.resourceNamespace, "cluster-resource-namespace", "",
		"For compatibility with cert-manager. If you set it, it must equal --namespace.")
	o.Flags.StringVar(&o.clusterDomain, "cluster-domain", "",
		"The cluster's DNS domain. By default it is read from resolv.conf, or else "+clusterdomain.Default+".")
	o.Flags.StringSliceVar(&o.serviceAccounts, "issuer-service-accounts", nil,
		"The ServiceAccounts whose tokens Issuers may use to log in, for example to a signer or to Vault. "+
			"certlet's Role allows requesting tokens only for these.")
}

func (o *Options) addElectionFlags() {
	o.election = config.LeaderElectionConfiguration{
		LeaderElect:   true,
		LeaseDuration: metav1.Duration{Duration: 15 * time.Second},
		RenewDeadline: metav1.Duration{Duration: 10 * time.Second},
		RetryPeriod:   metav1.Duration{Duration: 2 * time.Second},
		ResourceLock:  resourcelock.LeasesResourceLock,
	}
	configoptions.BindLeaderElectionFlags(&o.election, o.Flags)
	for alias, flag := range map[string]string{
		"leader-election-namespace":      "leader-elect-resource-namespace",
		"leader-election-lease-duration": "leader-elect-lease-duration",
		"leader-election-renew-deadline": "leader-elect-renew-deadline",
		"leader-election-retry-period":   "leader-elect-retry-period",
	} {
		o.Flags.Var(o.Flags.Lookup(flag).Value, alias, "cert-manager's spelling of --"+flag+".")
	}
}

func (o *Options) addLoggingFlags() {
	logging := pflag.NewFlagSet("logging", pflag.ContinueOnError)
	logsapi.AddFlags(o.Logging, logging)
	logging.VisitAll(func(flag *pflag.Flag) {
		// The alpha flags take a feature gate, and certlet has none.
		if !strings.HasPrefix(flag.Usage, "[Alpha]") {
			o.Flags.AddFlag(flag)
		}
	})
}

// addControllers declares each controller's flags.
func (o *Options) addControllers() error {
	seen := map[string]bool{}
	for _, d := range o.known {
		if seen[d.Name] {
			return fmt.Errorf("two controllers are called %q; rename yours", d.Name)
		}
		seen[d.Name] = true
		if d.AddFlags == nil {
			continue
		}

		own := pflag.NewFlagSet(d.Name, pflag.ContinueOnError)
		d.AddFlags(own)
		var taken []string
		own.VisitAll(func(flag *pflag.Flag) {
			if o.Flags.Lookup(flag.Name) != nil {
				taken = append(taken, "--"+flag.Name)
			}
		})
		if len(taken) > 0 {
			return fmt.Errorf("the controller %q declares %s, which certlet already has; rename that", d.Name, strings.Join(taken, ", "))
		}
		o.Flags.AddFlagSet(own)
		help.Group(o.Flags, "Flags of the daemon's "+d.Name+" controller")
	}
	return nil
}

// arguments returns the flags that were given, in a form that parses to the same options.
func (o *Options) arguments() []string {
	var args []string
	o.Flags.VisitAll(func(flag *pflag.Flag) {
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

// InstalledLease returns the flags that give an installation a long Lease, because renewing the Lease is most of what an
// idle instance asks of the API server. It returns none if the user has set any of the three times, since they must fit
// each other. The chart does the same in _lease.tpl.
func (o *Options) InstalledLease() []string {
	if !o.election.LeaderElect {
		return nil
	}
	for _, flag := range []string{"lease-duration", "renew-deadline", "retry-period"} {
		if o.Flags.Changed("leader-elect-"+flag) || o.Flags.Changed("leader-election-"+flag) {
			return nil
		}
	}
	return []string{"--leader-elect-lease-duration=60s", "--leader-elect-renew-deadline=40s", "--leader-elect-retry-period=10s"}
}
