package handshake

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"syscall"
	"testing"
	"testing/synctest"
)

func serverConfig(t *testing.T) *tls.Config {
	server := httptest.NewTLSServer(nil)
	t.Cleanup(server.Close)
	return &tls.Config{Certificates: server.TLS.Certificates}
}

// postgreSQL hangs up unless the connection begins with an SSLRequest. make e2e has the real server.
func postgreSQL(answer string, then func(net.Conn)) func(net.Conn) {
	return func(conn net.Conn) {
		first := make([]byte, 4096)
		n, _ := conn.Read(first)
		if string(first[:n]) == sslRequest {
			_, _ = io.WriteString(conn, answer)
			then(conn)
		}
	}
}

func TestServed(t *testing.T) {
	config := serverConfig(t)
	speaksTLS := func(version uint16, clients tls.ClientAuthType) func(net.Conn) {
		return func(conn net.Conn) {
			own := config.Clone()
			own.MaxVersion = version
			own.ClientAuth = clients
			own.SessionTicketsDisabled = true
			if n, _ := tls.Server(conn, own).Read(make([]byte, 1)); n > 0 {
				t.Error("the server got application data")
			}
		}
	}
	plain := speaksTLS(tls.VersionTLS13, tls.NoClientCert)

	for _, c := range []struct {
		name, port  string
		serve       func(net.Conn)
		want        error
		connections int
	}{
		{name: "a TLS server", serve: plain, connections: 1},
		{name: "a server that demands a client certificate", serve: speaksTLS(tls.VersionTLS13, tls.RequireAnyClientCert), connections: 1},
		{name: "the same with TLS 1.2", serve: speaksTLS(tls.VersionTLS12, tls.RequireAnyClientCert), connections: 1},
		{name: "PostgreSQL on its own port", port: "5432", serve: postgreSQL("S", plain), connections: 1},
		{name: "PostgreSQL on another port", serve: postgreSQL("S", plain), connections: 2},
		{name: "a TLS server on PostgreSQL's port", port: "5432", serve: plain, connections: 2},
		{name: "PostgreSQL without TLS", port: "5432", serve: postgreSQL("N", func(net.Conn) {}), want: ErrNoTLS, connections: 1},
		{name: "an HTTP server", want: ErrNoTLS, connections: 1, serve: func(conn net.Conn) {
			_, _ = conn.Read(make([]byte, 4096))
			_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
		}},
		{name: "a server that hangs up", serve: func(net.Conn) {}, want: ErrNoTLS, connections: 2},
		{name: "a silent server", serve: func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }, want: ErrNoAnswer, connections: 1},
		{name: "a closed port", want: ErrUnreachable},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				connections := 0
				dial := func(context.Context, string, string) (net.Conn, error) {
					if c.serve == nil {
						return nil, syscall.ECONNREFUSED
					}
					connections++
					client, server := net.Pipe()
					go func() {
						c.serve(server)
						_ = server.Close()
					}()
					return client, nil
				}

				address := "pod:8443"
				if c.port != "" {
					address = "pod:" + c.port
				}
				chain, err := Served(t.Context(), dial, Target{Address: address})
				if !errors.Is(err, c.want) || connections != c.connections {
					t.Fatalf("got %v after %d connections, want %v after %d", err, connections, c.want, c.connections)
				}
				if err == nil && string(chain[0].Raw) != string(config.Certificates[0].Certificate[0]) {
					t.Errorf("got the certificate of %s", chain[0].Subject)
				}
			})
		})
	}
}
