package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/test/programs"
)

func install(ctx context.Context, t *terminal) error {
	heading("Installing certlet, as a user who holds only admin in namespace " + namespace)
	const controllers = "--controllers=*,signer,identities"
	if err := t.enter(ctx, "kubectl auth can-i create clusterroles -A || true",
		"certlet manifests '"+controllers+"' | kubectl apply -f -"); err != nil {
		return err
	}
	fmt.Println("There is no kubelet here, so certlet runs as a process with its ServiceAccount's token.")
	signerPort, err := programs.FreePort()
	if err != nil {
		return err
	}
	if t.challengePort, err = programs.FreePort(); err != nil {
		return err
	}
	challenges := fmt.Sprint("127.0.0.1:", t.challengePort)
	t.signer = fmt.Sprint("127.0.0.1:", signerPort)
	cmd, err := t.daemon(ctx, controllers, "--http01-address="+challenges, "--signer-address="+t.signer, "--signer-hosts="+t.signer)
	if err != nil {
		return err
	}
	cmd.Env = []string{"HTTP_PROXY=http://" + challenges}
	return t.start(cmd)
}

func serve(ctx context.Context, t *terminal) error {
	heading("Asking for a certificate")
	if err := t.enter(ctx,
		"kubectl create service clusterip web --tcp=443",
		"kubectl annotate service web certlet.io/serving-cert-secret=web-tls",
		"certlet status web-tls --wait --timeout=1m",
		"certlet status",
	); err != nil {
		return err
	}

	heading("A TLS handshake: the server has the Secret, and the client only the ConfigMap certlet-ca-bundle")
	bundle, err := t.cluster.Client.CoreV1().ConfigMaps(namespace).Get(ctx, "certlet-ca-bundle", metav1.GetOptions{})
	if err != nil {
		return err
	}
	return t.handshake(ctx, "web-tls", []byte(bundle.Data["ca.crt"]), "web."+namespace+".svc")
}

func (t *terminal) handshake(ctx context.Context, secretName string, rootsPEM []byte, host string) error {
	secret, err := t.cluster.Client.CoreV1().Secrets(t.namespace).Get(ctx, secretName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(rootsPEM)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{pair}})
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			// The client reports a failure.
			_ = conn.(*tls.Conn).HandshakeContext(ctx)
			_ = conn.Close()
		}
	}()
	dialer := tls.Dialer{NetDialer: new(net.Dialer), Config: &tls.Config{RootCAs: roots, ServerName: host}}
	conn, err := dialer.DialContext(ctx, "tcp", listener.Addr().String())
	if err != nil {
		return err
	}
	state := conn.(*tls.Conn).ConnectionState()
	chain := state.VerifiedChains[0]
	fmt.Printf("Verified %s over %s, up to the root %q.\n", host, tls.VersionName(state.Version), chain[len(chain)-1].Subject)
	_ = conn.Close()
	return nil
}

func audit(_ context.Context, t *terminal) error {
	heading("What the API server's audit log says of both certlets")
	requests, err := t.cluster.Audit()
	if err != nil {
		return err
	}
	var all, reviews, keys, outside int
	for _, r := range requests {
		own, isCertlet := strings.CutSuffix(strings.TrimPrefix(r.User, "system:serviceaccount:"), ":certlet")
		if !isCertlet {
			continue
		}
		all++
		if r.IsSelfReview() {
			reviews++
		} else if r.Leaves(own) {
			outside++
		} else if r.URI == "/openid/v1/jwks" {
			keys++
		}
	}
	fmt.Printf("Requests: %d, of which %d asked about its own permissions, and %d for the public keys of tokens.\n", all, reviews, keys)
	fmt.Println("Requests that left their namespace:", outside)
	if all == 0 || outside > 0 {
		return errors.New("the audit log is not as it should be")
	}
	return nil
}
