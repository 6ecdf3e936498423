// Package externaldns runs external-dns's own webhook server, with its RFC 2136 provider, on 127.0.0.1.
package externaldns

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/certlet/certlet/test/bind"
	"github.com/certlet/certlet/test/programs"
)

const (
	startTimeout = time.Minute
	pollInterval = 20 * time.Millisecond
)

// Start serves zones of a name server at address, and keeps its log in dir. It returns once the server listens.
func Start(ctx context.Context, dir, address string, dns *bind.Server, zones ...string) (*programs.Process, error) {
	path, err := programs.ExternalDNS.Path(ctx)
	if err != nil {
		return nil, err
	}
	_, port, err := net.SplitHostPort(dns.Addr)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path, "-listen="+address, "-port="+port, "-zones="+strings.Join(zones, ","),
		"-tsig-key-name="+dns.KeyName, "-tsig-key="+dns.KeySecret)
	process, err := programs.Start(cmd, filepath.Join(dir, "external-dns.log"))
	if err != nil {
		return nil, err
	}

	err = wait.PollUntilContextTimeout(ctx, pollInterval, startTimeout, true, func(context.Context) (bool, error) {
		connection, err := net.Dial("tcp", address)
		if err != nil {
			return false, nil
		}
		return true, connection.Close()
	})
	if err != nil {
		process.Kill()
		return nil, fmt.Errorf("external-dns does not listen: %w\n%s", err, process.Log())
	}
	return process, nil
}
