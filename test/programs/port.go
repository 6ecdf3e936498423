package programs

import (
	"errors"
	"net"
	"sync"
)

// handedOut holds the ports returned so far. The kernel offers a port again
// while the program it was meant for is starting or restarting.
var handedOut sync.Map

// FreePort returns a port of 127.0.0.1 that is free for both TCP and UDP, and
// that it has not returned before.
func FreePort() (int, error) {
	loopback := net.IPv4(127, 0, 0, 1)
	for range 100 {
		tcp, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: loopback})
		if err != nil {
			return 0, err
		}
		port := tcp.Addr().(*net.TCPAddr).Port
		if err := tcp.Close(); err != nil {
			return 0, err
		}
		if _, seen := handedOut.LoadOrStore(port, true); seen {
			continue
		}
		if udp, err := net.ListenUDP("udp4", &net.UDPAddr{IP: loopback, Port: port}); err == nil {
			return port, udp.Close()
		}
	}
	return 0, errors.New("found no free port on 127.0.0.1")
}
