package inprocess

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"

	"google.golang.org/grpc/test/bufconn"

	"github.com/certlet/certlet/internal/network"
)

// bufferSize holds a whole TLS handshake, so that the two sides of one never wait for each other to read.
const bufferSize = 16 << 10

// Network connects the processes of a Cluster with no socket. Nothing that is dialled on it can leave the process,
// but to the address in RealServer.
//
// A process listens on a port of its host. A daemon's host is its namespace, and the Service of a signer leads there.
type Network struct {
	// RealServer is the host:port of a real API server on loopback, if the test has one. Set it before anything dials.
	RealServer string

	mu sync.Mutex
	// listeners are by host:port. Replicas share an address, and the oldest gets the connections.
	listeners map[string][]*listener
}

// On returns the network as a process on the given host sees it.
func (n *Network) On(host string) network.Network {
	listen := func(_ context.Context, _, address string) (net.Listener, error) {
		_, port, err := net.SplitHostPort(address)
		if err != nil {
			return nil, err
		}
		return n.Listen(net.JoinHostPort(host, port)), nil
	}
	return network.Network{Listen: listen, Dial: n.Dial}
}

// Listen listens at a host:port, which may have any name.
func (n *Network) Listen(address string) net.Listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners == nil {
		n.listeners = map[string][]*listener{}
	}
	l := &listener{Listener: bufconn.Listen(bufferSize), network: n, address: address}
	n.listeners[address] = append(n.listeners[address], l)
	return l
}

// Dial connects to a host:port. It is refused if nothing listens there.
func (n *Network) Dial(ctx context.Context, protocol, address string) (net.Conn, error) {
	if n.RealServer != "" && address == n.RealServer {
		return network.System().Dial(ctx, protocol, address)
	}
	n.mu.Lock()
	listeners := n.listeners[endpointOf(address)]
	n.mu.Unlock()
	if len(listeners) == 0 {
		return nil, &net.OpError{Op: "dial", Net: protocol, Err: syscall.ECONNREFUSED}
	}
	return listeners[0].DialContext(ctx)
}

// Get returns the page at an HTTP URL, such as a daemon's metrics.
func (n *Network) Get(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	client := network.DialFunc(n.Dial).HTTPClient(network.HTTPOptions{Direct: true, SingleUse: true})
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()

	page, err := io.ReadAll(response.Body)
	return string(page), err
}

// endpointOf does the work of the Service <name>-signer, which leads from port 443 to the default --signer-address.
func endpointOf(address string) string {
	host, port, _ := net.SplitHostPort(address)
	labels := strings.Split(host, ".")
	if len(labels) >= 3 && strings.HasSuffix(labels[0], "-signer") && labels[2] == "svc" && port == "443" {
		return net.JoinHostPort(labels[1], "9443")
	}
	return address
}

type listener struct {
	*bufconn.Listener
	network *Network
	address string
}

func (l *listener) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	others := slices.DeleteFunc(slices.Clone(l.network.listeners[l.address]), func(other *listener) bool { return other == l })
	l.network.listeners[l.address] = others
	return l.Listener.Close()
}
