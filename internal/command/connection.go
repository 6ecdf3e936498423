package command

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/certlet/certlet/internal/cli/help"
	"github.com/certlet/certlet/internal/cli/status"
)

const podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// connection is the flags that say which API server and namespace are meant.
type connection struct {
	flags                          *pflag.FlagSet
	kubeconfig, context, namespace string
	// given is Process.APIServer.
	given *rest.Config
}

func newConnection(given *rest.Config) *connection {
	c := &connection{given: given, flags: pflag.NewFlagSet("connection", pflag.ContinueOnError)}
	c.flags.StringVarP(&c.namespace, "namespace", "n", "",
		"The namespace to work in. By default the daemon uses its pod's namespace, and a command uses the kubeconfig's.")
	c.flags.StringVar(&c.kubeconfig, "kubeconfig", "",
		"Path of a kubeconfig. The default is the pod's ServiceAccount, then $KUBECONFIG, then ~/.kube/config.")
	c.flags.StringVar(&c.context, "context", "", "The kubeconfig context to use.")
	help.Group(c.flags, "Flags that choose the cluster")
	return c
}

func (c *connection) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: c.context})
}

// asDaemon settles the namespace and the API server for the daemon, which never takes its namespace from a kubeconfig.
func (c *connection) asDaemon() (*rest.Config, error) {
	if !c.flags.Changed("namespace") {
		own, err := os.ReadFile(podNamespaceFile)
		if err != nil {
			return nil, errors.New("--namespace is required outside a pod, to run the daemon; for the commands, see certlet --help")
		}
		c.namespace = string(own)
	}
	if err := c.checkNamespace(); err != nil {
		return nil, err
	}

	serverChosen := c.given != nil || c.kubeconfig != "" || c.context != ""
	if !serverChosen {
		if config, err := rest.InClusterConfig(); err == nil {
			return withDefaults(config), nil
		}
	}
	return c.config()
}

// asUser settles the namespace as kubectl does.
func (c *connection) asUser() error {
	if !c.flags.Changed("namespace") {
		var err error
		if c.namespace, _, err = c.loader().Namespace(); err != nil {
			return fmt.Errorf("give --namespace, since none could be read from a kubeconfig: %w", err)
		}
	}
	return c.checkNamespace()
}

func (c *connection) checkNamespace() error {
	c.namespace = strings.TrimSpace(c.namespace)
	if c.namespace == "" {
		return errors.New(`--namespace is empty, which never means "all": certlet serves exactly one namespace`)
	}
	if len(validation.IsDNS1123Label(c.namespace)) > 0 {
		return fmt.Errorf("--namespace: %q is not the name of one namespace; run one certlet for each", c.namespace)
	}
	return nil
}

func (c *connection) config() (*rest.Config, error) {
	if c.given != nil {
		return withDefaults(rest.CopyConfig(c.given)), nil
	}
	config, err := c.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; give --kubeconfig, or set $KUBECONFIG")
	}
	if err != nil {
		return nil, err
	}
	return withDefaults(config), nil
}

func withDefaults(config *rest.Config) *rest.Config {
	config.UserAgent = "certlet/" + release()
	config.ContentType = runtime.ContentTypeProtobuf
	// The number of workers bounds the load, and the API server's priority and fairness does the rest.
	config.QPS = -1
	return config
}

// inspect connects as the user.
func (c *connection) inspect() (*status.Namespace, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	if err := c.asUser(); err != nil {
		return nil, err
	}
	return status.Connect(config, c.namespace)
}
