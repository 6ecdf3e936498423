package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/spiffetls/tlsconfig"
	"github.com/spiffe/go-spiffe/v2/workloadapi"
	"k8s.io/client-go/util/cert"
)

// spiffeServer answers the client whose SPIFFE ID is in args, with the CA and the end of that client's certificate.
// Like spiffeClient, it is go-spiffe as it comes, and knows nothing of certlet.
func spiffeServer(args []string) error {
	source, err := workloadapi.NewX509Source(context.Background())
	if err != nil {
		return err
	}
	config := tlsconfig.MTLSServerConfig(source, source, tlsconfig.AuthorizeID(spiffeid.RequireFromString(args[0])))
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, describePeer(r.TLS)) })
	return (&http.Server{Addr: address, TLSConfig: config, Handler: handler}).ListenAndServeTLS("", "")
}

// spiffeClient keeps calling the URL in args, whose SPIFFE ID follows it, with a whole handshake each time.
// For each call it logs "failed: ...", or "ok" and the CA and the end of its own certificate and of the server's.
func spiffeClient(args []string) error {
	source, err := workloadapi.NewX509Source(context.Background())
	if err != nil {
		return err
	}
	config := tlsconfig.MTLSClientConfig(source, source, tlsconfig.AuthorizeID(spiffeid.RequireFromString(args[1])))
	caller := &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}, Timeout: 20 * time.Second}
	for ; ; time.Sleep(100 * time.Millisecond) {
		response, err := caller.Get(args[0])
		var own []byte
		if err == nil {
			own, err = io.ReadAll(response.Body)
			err = errors.Join(err, response.Body.Close())
		}
		if err != nil {
			log.Print("failed: ", err)
			continue
		}
		log.Printf("ok %s %s", own, describePeer(response.TLS))
	}
}

func describePeer(state *tls.ConnectionState) string {
	leaf := state.PeerCertificates[0]
	return fmt.Sprintf("%x %d", leaf.AuthorityKeyId, leaf.NotAfter.Unix())
}

// identityFiles is an init container that logs the names in the pod's certificate, or fails.
func identityFiles([]string) error {
	const dir = "/var/run/certlet/"
	pair, pairErr := tls.LoadX509KeyPair(dir+"tls.crt", dir+"tls.key")
	_, rootsErr := cert.NewPool(dir + "ca.crt")
	info, err := os.Stat(dir)
	if err := errors.Join(pairErr, rootsErr, err); err != nil {
		return err
	}
	if info.Mode()&fs.ModeSticky != 0 {
		return errors.New("the folder is sticky, so its links would fail on a node with fs.protected_symlinks")
	}
	log.Printf("user %d has %s %s %s", os.Getuid(), pair.Leaf.URIs, pair.Leaf.IPAddresses, pair.Leaf.DNSNames)
	os.Exit(0)
	return nil
}
