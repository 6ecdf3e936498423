// Package bind runs a real name server on loopback.
package bind

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"

	"github.com/certlet/certlet/test/programs"
)

const (
	timeout      = 60 * time.Second
	pollInterval = 20 * time.Millisecond
)

// Server is named, authoritative for some zones and recursive for none.
type Server struct {
	// Addr is 127.0.0.1:port.
	Addr string
	// KeyName may change every zone. So may the keys hmac-md5, hmac-sha1 and
	// hmac-sha512, which have those algorithms and the same secret.
	KeyName string
	// KeySecret is in base64.
	KeySecret string
	// Algorithm is KeyName's, as cert-manager spells it.
	Algorithm string
	// Zones end in a dot.
	Zones []string

	named, dir string
	mu         sync.Mutex
	process    *programs.Process
}

// Start serves zones from files in dir. In each, every name has the address 127.0.0.1.
func Start(dir string, zones ...string) (*Server, error) {
	named, err := programs.Named.Path(context.Background())
	if err != nil {
		return nil, err
	}
	port, err := programs.FreePort()
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.Abs(filepath.Join(dir, "bind-"+strconv.Itoa(port))); err != nil {
		return nil, err
	}
	s := &Server{
		Addr:    net.JoinHostPort("127.0.0.1", strconv.Itoa(port)),
		KeyName: "certlet", KeySecret: base64.StdEncoding.EncodeToString([]byte(rand.Text())), Algorithm: "HMACSHA256",
		named: named, dir: dir,
	}
	for _, zone := range zones {
		s.Zones = append(s.Zones, dns.CanonicalName(zone))
	}
	if err := s.configure(port); err != nil {
		return nil, err
	}
	if err := s.Restart(); err != nil {
		return nil, err
	}
	return s, nil
}

const options = `options {
	directory %q;
	listen-on port %d { 127.0.0.1; };
	listen-on-v6 { none; };
	pid-file none;
	session-keyfile none;
	recursion no;
	notify no;
	allow-transfer { 127.0.0.1; };
	dnssec-validation no;
};
controls { };
`

// As in any zone, the wildcard does not cover a name that has a record at or below it.
const zoneFile = `$TTL 1
@ SOA ns hostmaster 1 3600 600 86400 1
@ NS ns
@ A 127.0.0.1
ns A 127.0.0.1
* A 127.0.0.1
`

func (s *Server) configure(port int) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	config, keys := fmt.Sprintf(options, s.dir, port), ""
	for name, algorithm := range map[string]string{s.KeyName: "hmac-sha256", "hmac-md5": "hmac-md5",
		"hmac-sha1": "hmac-sha1", "hmac-sha512": "hmac-sha512"} {
		config += fmt.Sprintf("key %q { algorithm %s; secret %q; };\n", name, algorithm, s.KeySecret)
		keys += fmt.Sprintf("key %q; ", name)
	}
	for _, zone := range s.Zones {
		config += fmt.Sprintf("zone %q { type primary; file %q; check-names ignore; allow-update { %s}; };\n", zone, zone+"zone", keys)
		if err := os.WriteFile(filepath.Join(s.dir, zone+"zone"), []byte(zoneFile), 0o600); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(s.dir, "named.conf"), []byte(config), 0o600)
}

// Restart starts the server again, stopped or not, with the same port and records.
func (s *Server) Restart() error {
	s.Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	process, err := programs.Start(exec.Command(s.named, "-g", "-4", "-n", "1", "-c", filepath.Join(s.dir, "named.conf")),
		filepath.Join(s.dir, "named.log"))
	if err != nil {
		return err
	}
	// It answers queries a moment before it takes updates.
	for deadline := time.After(timeout); !strings.Contains(process.Log(), " running\n"); {
		select {
		case <-process.Done():
			return fmt.Errorf("named exited:\n%s", process.Log())
		case <-deadline:
			process.Kill()
			return fmt.Errorf("named did not start:\n%s", process.Log())
		case <-time.After(pollInterval):
		}
	}
	s.process = process
	return nil
}

// Stop returns once the server has exited.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil {
		s.process.Stop()
	}
}
