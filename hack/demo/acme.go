package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"net"

	"github.com/miekg/dns"

	"github.com/certlet/certlet/test/pebble"
)

const issuer = `kubectl apply -f - <<END
apiVersion: v1
kind: ConfigMap
metadata:
  name: public.issuer
  labels: {certlet.io/kind: Issuer}
data:
  spec: |
    acme:
      server: %s
      caBundle: $CA_BUNDLE
      privateKeySecretRef: {name: public-account}
      solvers: [http01: {ingress: {}}]
END`

// order gets a certificate from Pebble. With no ingress controller here, the CA
// and the self-check go straight to certlet's port for challenges.
func order(ctx context.Context, t *terminal) error {
	heading("A certificate for an Ingress, from Let's Encrypt's test CA on 127.0.0.1")
	resolver, err := resolveToLoopback()
	if err != nil {
		return err
	}
	t.atExit(func() { _ = resolver.Shutdown() })
	ca, err := pebble.Start(ctx, t.cluster.Dir, pebble.Config{DNS: resolver.Listener.Addr().String(), HTTPPort: t.challengePort})
	if err != nil {
		return err
	}
	t.atExit(ca.Stop)
	t.env = append(t.env, "CA_BUNDLE="+base64.StdEncoding.EncodeToString(ca.Bundle))
	if err := t.enter(ctx,
		fmt.Sprintf(issuer, ca.Directory),
		"kubectl create ingress shop --rule='shop.example.test/*=web:443,tls=shop-tls' --annotation=certlet.io/issuer=public",
		"certlet status shop-tls --wait --timeout=1m",
	); err != nil {
		return err
	}
	root, err := ca.Root(0)
	if err != nil {
		return err
	}
	return t.handshake(ctx, "shop-tls", root, "shop.example.test")
}

// resolveToLoopback starts a DNS server for the CA, which asks over TCP.
func resolveToLoopback() (*dns.Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	server := &dns.Server{Listener: listener, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		answer := new(dns.Msg).SetReply(query)
		if question := query.Question[0]; question.Qtype == dns.TypeA {
			answer.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET},
				A: net.IPv4(127, 0, 0, 1)}}
		}
		_ = w.WriteMsg(answer)
	})}
	go func() { _ = server.ActivateAndServe() }()
	return server, nil
}
