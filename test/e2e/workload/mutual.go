package main

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"time"

	"k8s.io/client-go/util/cert"
)

// mutualConfig reads the files once, so only a restart brings a new certificate or root.
func mutualConfig() (*tls.Config, error) {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, err
	}
	roots, err := cert.NewPool(rootsFile)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		Certificates: []tls.Certificate{pair}, RootCAs: roots, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert,
	}, nil
}

// server answers clients that have a certificate.
func server([]string) error {
	config, err := mutualConfig()
	if err != nil {
		return err
	}
	handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })
	return (&http.Server{Addr: address, TLSConfig: config, Handler: handler}).ListenAndServeTLS("", "")
}

// reloadingServer reads the files again for each handshake.
func reloadingServer([]string) error {
	config := &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return mutualConfig() }}
	listener, err := tls.Listen("tcp", address, config)
	if err != nil {
		return err
	}
	return http.Serve(listener, http.NotFoundHandler())
}

// client keeps calling the URL in args, with a whole handshake each time. For each call it
// logs "failed: ...", or "ok" and the IDs of the keys that signed the two certificates.
func client(args []string) error {
	config, err := mutualConfig()
	if err != nil {
		return err
	}
	transport := &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}
	caller := &http.Client{Transport: transport, Timeout: 20 * time.Second}
	for ; ; time.Sleep(50 * time.Millisecond) {
		response, err := caller.Get(args[0])
		if err != nil {
			log.Print("failed: ", err)
			continue
		}
		_ = response.Body.Close()
		log.Printf("ok client=%x server=%x", config.Certificates[0].Leaf.AuthorityKeyId, response.TLS.PeerCertificates[0].AuthorityKeyId)
	}
}
