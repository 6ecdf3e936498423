package e2e

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"sync"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/certlet/certlet/test/node"
	"github.com/certlet/certlet/test/pebble"
	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

// startTraefik starts the cluster's ingress controller, on the node's ports 80 and 443.
var startTraefik = sync.OnceValue(func() error {
	ctx, kubeconfig := context.Background(), filepath.Join(cluster.Dir, "traefik.kubeconfig")
	if err := cluster.WriteKubeconfig(cluster.Admin, "", kubeconfig); err != nil {
		return err
	}
	class := &networkingv1.IngressClass{
		ObjectMeta: metav1.ObjectMeta{Name: "traefik"}, Spec: networkingv1.IngressClassSpec{Controller: "traefik.io/ingress-controller"},
	}
	if _, err := cluster.Client.NetworkingV1().IngressClasses().Create(ctx, class, metav1.CreateOptions{}); err != nil {
		return err
	}
	cmd := exec.Command(rig.Must(programs.Traefik.Path(ctx)), "--global.checkNewVersion=false", "--global.sendAnonymousUsage=false",
		"--entryPoints.web.address="+node.Address+":80",
		"--entryPoints.secure.address="+node.Address+":443", "--entryPoints.secure.http.tls=true",
		"--providers.kubernetesIngress", "--providers.providersThrottleDuration=100ms", "--accessLog")
	cmd.Env = []string{"KUBECONFIG=" + kubeconfig}
	_, err := programs.Start(cmd, filepath.Join(cluster.Dir, "traefik.log"))
	return err
})

// acmeIssuer makes the Issuer "public", for a new CA that validates through CoreDNS and Traefik.
func (t tenant) acmeIssuer() *pebble.CA {
	t.Helper()
	t.Check(startTraefik())
	ca, err := pebble.Start(t.Context(), t.TempDir(), pebble.Config{DNS: node.DNS, HTTPPort: 80})
	t.Check(err)
	t.Cleanup(ca.Stop)
	directory, bundle := t.expose(ca)
	t.Put("public.issuer", fmt.Sprintf(`
acme:
  server: %s
  caBundle: %s
  privateKeySecretRef: {name: public-account}
  solvers: [http01: {ingress: {ingressClassName: traefik}}]`, directory, base64.StdEncoding.EncodeToString(bundle)))
	return ca
}

// expose lets pods reach a CA that listens on loopback. It returns their URL for it, and the PEM that verifies that.
func (t tenant) expose(ca *pebble.CA) (directory string, bundle []byte) {
	const host = "acme." + node.Zone
	bundle, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	t.Check(err)
	address := rig.Must(url.Parse(ca.Directory))
	// The CA builds its URLs from the Host header, which this proxy passes on.
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: address.Scheme, Host: address.Host})
	proxy.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: rig.Pool(ca.Bundle)}}
	front := &httptest.Server{
		Listener: rig.Must(net.Listen("tcp", node.Address+":0")),
		Config:   &http.Server{Handler: proxy},
		TLS:      &tls.Config{Certificates: []tls.Certificate{rig.Must(tls.X509KeyPair(bundle, key))}},
	}
	front.StartTLS()
	t.Cleanup(front.Close)
	return fmt.Sprintf("https://%s:%d%s", host, front.Listener.Addr().(*net.TCPAddr).Port, address.Path), bundle
}

// ingress makes an Ingress whose certificate, in the Secret "site", is from the Issuer "public". It returns the host.
func (t tenant) ingress() string {
	t.Helper()
	host := t.Namespace + "." + node.Zone
	t.Apply(fmt.Sprintf(`
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: site, annotations: {certlet.io/issuer: public}}
spec: {ingressClassName: traefik, rules: [host: %s], tls: [{secretName: site, hosts: [%[1]s]}]}`, host))
	return host
}
