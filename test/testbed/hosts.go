package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
)

// hostsFile is the path of a JSON object that maps "host:port", or ":port" for any host, to the address of a test's server.
type hostsFile string

// dial reaches only the servers in the file, and asks no resolver. It reads the file each time, since servers come and go.
func (f hostsFile) dial(ctx context.Context, network, address string) (net.Conn, error) {
	text, err := os.ReadFile(string(f))
	if err != nil {
		return nil, err
	}
	var servers map[string]string
	if err := json.Unmarshal(text, &servers); err != nil {
		return nil, err
	}
	_, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}

	server := cmp.Or(servers[address], servers[":"+port])
	if server == "" {
		return nil, fmt.Errorf("dial %s %s: connect: connection refused", network, address)
	}
	return new(net.Dialer).DialContext(ctx, network, server)
}
