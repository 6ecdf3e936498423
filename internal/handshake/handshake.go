// Package handshake finds out which certificate a server serves. It sends no application data, and it does not judge the
// certificate. The sidecar imports it, so it knows nothing of Kubernetes.
package handshake

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/certlet/certlet/internal/network"
)

// Timeout limits each connection, from dialling to the end of the handshake.
const Timeout = 5 * time.Second

// Every error of Served is one of these.
var (
	// ErrUnreachable means that no connection was made.
	ErrUnreachable = errors.New("it cannot be reached")
	// ErrNoAnswer means that the server took the connection, and then said nothing in time.
	ErrNoAnswer = errors.New("it does not answer a TLS handshake")
	// ErrNoTLS means that the server hung up, or answered, without showing a certificate.
	ErrNoTLS = errors.New("it does not speak TLS")
)

// Target is a server, and how to greet it.
type Target struct {
	// Address is a host and a port.
	Address string
	// ServerName, if set, is sent as the server name indication (SNI), by which a server picks among its certificates.
	ServerName string
	// ClientCertificate, if set, is shown to a server that asks for one. That only spares the server a line in its log.
	ClientCertificate *tls.Certificate
}

// Served returns the chain that a server sends, beginning with the leaf, even if the server then refuses this client.
// It also finds the chain of a PostgreSQL server, which must be asked before it starts TLS.
func Served(ctx context.Context, dial network.DialFunc, target Target) ([]*x509.Certificate, error) {
	first, second := greeting(sayNothing), greeting(askPostgreSQL)
	if _, port, _ := net.SplitHostPort(target.Address); port == postgreSQLPort {
		first, second = second, first
	}

	chain, err := target.connect(ctx, dial, first)
	if !errors.Is(err, errHungUp) {
		return chain, err
	}
	// PostgreSQL hangs up on a handshake that it did not expect, and a TLS server may hang up on PostgreSQL's request.
	return target.connect(ctx, dial, second)
}

var errHungUp = fmt.Errorf("%w: it closed the connection", ErrNoTLS)

// MayPass reports whether an error of Served can come from a TLS server that is only busy or restarting.
func MayPass(err error) bool {
	return errors.Is(err, ErrUnreachable) || errors.Is(err, ErrNoAnswer) || errors.Is(err, errHungUp)
}

// greeting is what a protocol exchanges before the handshake.
type greeting func(net.Conn) error

func sayNothing(net.Conn) error { return nil }

func (t Target) connect(ctx context.Context, dial network.DialFunc, greet greeting) ([]*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()

	conn, err := dial(ctx, "tcp", t.Address)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	defer func() { _ = conn.Close() }()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()

	if err := greet(conn); err != nil {
		return nil, explain(ctx, err)
	}
	chain, err := t.shakeHands(ctx, conn)
	if len(chain) == 0 {
		return nil, explain(ctx, err)
	}
	return chain, nil
}

// shakeHands returns what the server has shown, whether or not the handshake then succeeded.
func (t Target) shakeHands(ctx context.Context, conn net.Conn) ([]*x509.Certificate, error) {
	var chain []*x509.Certificate
	config := &tls.Config{
		ServerName: t.ServerName,
		MinVersion: tls.VersionTLS12,
		// The point is to see the certificate, even one that has expired.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			chain = state.PeerCertificates
			return nil
		},
	}
	if t.ClientCertificate != nil {
		config.Certificates = []tls.Certificate{*t.ClientCertificate}
	}

	err := tls.Client(conn, config).HandshakeContext(ctx)
	return chain, err
}

// explain turns the failure of a connection into one of the package's errors. It never quotes what the server sent.
func explain(ctx context.Context, err error) error {
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	failed, onSocket := errors.AsType[*net.OpError](err)
	isAlert := onSocket && failed.Op == "remote error"
	switch {
	case ctx.Err() != nil:
		return ErrNoAnswer
	case errors.Is(err, ErrNoTLS):
		return err
	case notTLS:
		return ErrNoTLS
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrClosedPipe), onSocket && !isAlert:
		return errHungUp
	}
	return fmt.Errorf("%w with this client: %w", ErrNoTLS, err)
}
