// Command certlet-agent is the sidecar that keeps a pod's certificate. certlet inject adds it to a pod.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/certlet/certlet/internal/agent"
	"github.com/certlet/certlet/internal/api/sidecar"
	"github.com/certlet/certlet/internal/network"
)

func main() {
	// The sidecar runs in every pod, and has next to nothing to do, so memory counts for more than speed.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(25)
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "certlet-agent:", err)
		os.Exit(1)
	}
}

func run() error {
	config := agent.Config{Processes: os.DirFS("/proc"), Dial: network.System().Dial, Log: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	flag.Func("server", "The `URL` of certlet's signing listener, such as https://certlet-signer.team.svc.", func(text string) error {
		server, err := url.Parse(text)
		if err != nil || server.Scheme != "https" || server.Host == "" {
			return errors.New("write it as https://HOST")
		}
		config.Server = server
		return nil
	})
	flag.StringVar(&config.TokenFile, "token-file", "", "The pod's projected token for that server.")
	flag.StringVar(&config.CAFile, "ca-file", "", "The roots that verify that server.")
	flag.StringVar(&config.Dir, "dir", "", "Where to keep tls.crt, tls.key and ca.crt, and agent.sock for the SPIFFE Workload API.")
	flag.Func("federates-with", "Other trust `domains` that have the same roots, separated by commas.", func(text string) error {
		for name := range strings.SplitSeq(text, ",") {
			domain, err := spiffeid.TrustDomainFromString(name)
			if err != nil {
				return err
			}
			config.FederatesWith = append(config.FederatesWith, domain)
		}
		return nil
	})
	flag.Func("formats", "Further `formats` of the files: pkcs12.", func(text string) (err error) {
		config.Formats, err = sidecar.ParseFormats(text)
		return err
	})
	flag.Func("reload", "`How` to tell the program of a renewal: a signal, a URL on localhost, or none.", func(text string) (err error) {
		config.Reload, err = sidecar.ParseReload(text)
		return err
	})
	check := flag.Bool("check", false, "Only tell, by the exit status, whether --dir holds a valid certificate. This is the startup probe.")
	flag.Parse()

	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("%q is not a flag; see --help", flag.Arg(0))
	case *check && config.Dir != "":
		return agent.Check(config.Dir)
	case config.Server == nil || config.TokenFile == "" || config.CAFile == "" || config.Dir == "":
		return errors.New("give --server, --token-file, --ca-file and --dir, as certlet inject does")
	}

	config.Socket = filepath.Join(config.Dir, "agent.sock")
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return agent.Run(ctx, config)
}
