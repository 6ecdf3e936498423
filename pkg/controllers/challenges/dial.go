package challenges

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net"
	"time"

	"github.com/certlet/certlet/internal/network"
	"github.com/certlet/certlet/internal/retry"
)

// headStart is how long one address of a host may take to connect before the next is tried too, as in RFC 8305.
const headStart = 300 * time.Millisecond

// resolvingAt returns a DialFunc that looks names up at the given servers, in place of those in resolv.conf.
func resolvingAt(nameservers []string, dial network.DialFunc) network.DialFunc {
	resolver := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, protocol, _ string) (net.Conn, error) {
		return dial(ctx, protocol, nameservers[rand.IntN(len(nameservers))])
	}}
	return func(ctx context.Context, protocol, address string) (net.Conn, error) {
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			return nil, err
		}
		ips, err := resolver.LookupHost(ctx, host)
		if err != nil {
			return nil, &net.OpError{Op: "dial", Net: protocol, Err: err}
		}
		return dialAny(ctx, dial, protocol, ips, port)
	}
}

// dialAny returns the first connection that any of a host's addresses accepts, or else the first error.
// The tries overlap, so that an address with no route from the cluster does not use up the self-check's time.
func dialAny(ctx context.Context, dial network.DialFunc, protocol string, ips []string, port string) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	type result struct {
		conn net.Conn
		err  error
	}
	results := make(chan result, len(ips))
	for i, ip := range ips {
		go func() {
			if !retry.Sleep(ctx, time.Duration(i)*headStart) {
				results <- result{err: ctx.Err()}
				return
			}
			conn, err := dial(ctx, protocol, net.JoinHostPort(ip, port))
			results <- result{conn, err}
		}()
	}

	var winner net.Conn
	var firstErr error
	for range ips {
		tried := <-results
		switch {
		case tried.err != nil:
			firstErr = cmp.Or(firstErr, tried.err)
		case winner == nil:
			winner = tried.conn
			cancel()
		default:
			_ = tried.conn.Close()
		}
	}
	if winner == nil {
		return nil, firstErr
	}
	return winner, nil
}
