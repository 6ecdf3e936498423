package app

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/certlet/certlet/internal/testing/inprocess"
	"github.com/certlet/certlet/internal/testing/memoryapi"
)

// scriptNamespace is the namespace of the context that a script gets.
const scriptNamespace = "team"

const scriptKubeconfig = `{apiVersion: v1, kind: Config, current-context: test, clusters: [{name: test, cluster: {server: %q}}],
contexts: [{name: test, context: {cluster: test, namespace: %s}}]}`

// scriptCluster is a cluster in memory, which a script's commands reach on the loopback address.
type scriptCluster struct {
	*inprocess.Cluster
	client  kubernetes.Interface
	daemons []*inprocess.Daemon
}

type scriptClusterKey struct{}

// setUpCluster gives each script a place for its cluster.
func setUpCluster(env *testscript.Env) error {
	env.Values[scriptClusterKey{}] = new(scriptCluster)
	return nil
}

// clusterCommands are the commands with which a script stands in for kubectl and for the kubelet:
//
//	cluster                    starts an API server, and sets $KUBECONFIG
//	daemon NAMESPACE FLAG...   grants certlet its Role and runs it, and returns once it leads
//	uninstall                  stops every daemon
//	apply FILE [NAMESPACE]     is kubectl apply
//	delete CONFIGMAP           is kubectl delete configmap
//	extract SECRET             writes each key of a Secret to the file SECRET/KEY
//	serve SECRET               serves the Secret's certificate, and sets $SERVER to the address
func clusterCommands() map[string]func(*testscript.TestScript, bool, []string) {
	commands := map[string]func(*testscript.TestScript, bool, []string){}
	for name, run := range map[string]func(*scriptCluster, *testscript.TestScript, []string){
		"cluster":   (*scriptCluster).start,
		"daemon":    (*scriptCluster).daemon,
		"apply":     (*scriptCluster).apply,
		"delete":    (*scriptCluster).delete,
		"extract":   (*scriptCluster).extract,
		"serve":     (*scriptCluster).serve,
		"uninstall": (*scriptCluster).uninstall,
	} {
		commands[name] = func(ts *testscript.TestScript, _ bool, args []string) {
			run(ts.Value(scriptClusterKey{}).(*scriptCluster), ts, args)
		}
	}
	return commands
}

func (c *scriptCluster) start(ts *testscript.TestScript, _ []string) {
	c.Cluster = inprocess.New()
	config := c.API.Config(memoryapi.Superuser())
	c.client = kubernetes.NewForConfigOrDie(config)
	transport, err := rest.TransportFor(config)
	ts.Check(err)
	target, err := url.Parse(config.Host)
	ts.Check(err)

	server := httptest.NewServer(&httputil.ReverseProxy{Transport: transport, Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }})
	ts.Defer(server.Close)
	ts.Defer(c.API.Close)
	ts.Check(os.WriteFile(ts.MkAbs(".kubeconfig"), fmt.Appendf(nil, scriptKubeconfig, server.URL, scriptNamespace), 0o600))
	ts.Setenv("KUBECONFIG", ts.MkAbs(".kubeconfig"))
}

func (c *scriptCluster) daemon(ts *testscript.TestScript, args []string) {
	namespace, flags := args[0], append([]string{"--cluster-domain=cluster.local"}, args[1:]...)
	ts.Check(c.Grant(context.Background(), namespace, flags...))
	daemon := c.Start(context.Background(), namespace, flags...)
	ts.Defer(func() { daemon.Stop() })
	c.daemons = append(c.daemons, daemon)

	leads := func(ctx context.Context) (bool, error) {
		select {
		case <-daemon.Ended():
			return false, fmt.Errorf("the daemon has ended: %s", daemon.Stop().Stderr)
		default:
			leases, err := c.client.CoordinationV1().Leases(namespace).List(ctx, metav1.ListOptions{})
			return err == nil && len(leases.Items) > 0, err
		}
	}
	ts.Check(wait.PollUntilContextTimeout(context.Background(), 10*time.Millisecond, time.Minute, true, leads))
}

func (c *scriptCluster) uninstall(*testscript.TestScript, []string) {
	for _, daemon := range c.daemons {
		daemon.Stop()
	}
}

func (c *scriptCluster) apply(ts *testscript.TestScript, args []string) {
	namespace := scriptNamespace
	if len(args) > 1 {
		namespace = args[1]
	}
	ts.Check(c.Apply(context.Background(), namespace, ts.ReadFile(args[0])))
}

func (c *scriptCluster) delete(ts *testscript.TestScript, args []string) {
	ts.Check(c.client.CoreV1().ConfigMaps(scriptNamespace).Delete(context.Background(), args[0], metav1.DeleteOptions{}))
}

func (c *scriptCluster) secret(ts *testscript.TestScript, name string) *corev1.Secret {
	secret, err := c.client.CoreV1().Secrets(scriptNamespace).Get(context.Background(), name, metav1.GetOptions{})
	ts.Check(err)
	return secret
}

func (c *scriptCluster) extract(ts *testscript.TestScript, args []string) {
	ts.Check(os.MkdirAll(ts.MkAbs(args[0]), 0o700))
	for key, value := range c.secret(ts, args[0]).Data {
		ts.Check(os.WriteFile(ts.MkAbs(args[0]+"/"+key), value, 0o600))
	}
}

func (c *scriptCluster) serve(ts *testscript.TestScript, args []string) {
	data := c.secret(ts, args[0]).Data
	pair, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	ts.Check(err)

	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	ts.Defer(server.Close)
	ts.Setenv("SERVER", server.Listener.Addr().String())
}
