// Workload is the program in the end-to-end tests' pods. Its first argument picks what it does.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"
)

// Where its pods listen, and mount a TLS Secret and a bundle.
const (
	address   = ":8443"
	certFile  = "/etc/tls/tls.crt"
	keyFile   = "/etc/tls/tls.key"
	rootsFile = "/etc/trust/ca.crt"
)

// The program ends when its mode fails, or at SIGTERM.
var modes = map[string]func(args []string) error{
	"pause":   func([]string) error { return nil },
	"server":  server,
	"client":  client,
	"webhook": webhook,

	"reloading-server": reloadingServer,

	"spiffe-server":  spiffeServer,
	"spiffe-client":  spiffeClient,
	"identity-files": identityFiles,
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 || modes[os.Args[1]] == nil {
		log.Fatal("usage: workload MODE [ARG...]")
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	go func() {
		if err := modes[os.Args[1]](os.Args[2:]); err != nil {
			log.Fatal(err)
		}
	}()
	<-ctx.Done()
}
