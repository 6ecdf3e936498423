// Package app runs certlet as a process. Another main can call [Main] to run certlet with more controllers.
package app

import (
	"context"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"k8s.io/component-base/featuregate"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/component-base/metrics/legacyregistry"
	_ "k8s.io/component-base/metrics/prometheus/clientgo/leaderelection" // leader_election_master_status
	_ "k8s.io/component-base/metrics/prometheus/restclient"              // rest_client_*
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/internal/command"
	"github.com/certlet/certlet/internal/issuer/all"
	"github.com/certlet/certlet/internal/network"
	"github.com/certlet/certlet/internal/replica"
	"github.com/certlet/certlet/pkg/controllers"
)

// Config is what a main can change. The zero value is certlet as released.
type Config struct {
	// Controllers are offered beside the built-in ones. Their names and flags must differ from certlet's.
	Controllers []controllers.Descriptor
	// Clock dates certificates and times their renewal. The default is the real clock.
	Clock clock.WithTicker
	// Dial connects to every server other than the API server. The default is the operating system's network.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Main runs the process's command line, and returns its exit status.
// It is the only code that touches what belongs to the whole process: signals, logging and the garbage collector.
func Main(config Config) int {
	defer logs.FlushLogs()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	if config.Clock == nil {
		config.Clock = clock.RealClock{}
	}
	sockets := network.System()
	if config.Dial != nil {
		sockets.Dial = config.Dial
	}
	return command.Run(ctx, command.Process{
		Program: os.Args[0],
		Args:    os.Args[1:],
		Stdin:   os.Stdin,
		Stdout:  os.Stdout,
		Stderr:  os.Stderr,
		Outside: config.Controllers,
		Host: replica.Host{
			Clock:   config.Clock,
			Network: sockets,
			// client-go and the Go runtime report to this registry too.
			Metrics:        legacyregistry.Registerer(),
			MetricsHandler: legacyregistry.Handler(),
			IssuerTypes:    all.Types,
			PollPeriod:     replica.DefaultPollPeriod,
		},
		StartLogging:  startLogging,
		TuneCollector: tuneCollector,
	})
}

func startLogging(flags *logsapi.LoggingConfiguration) (klog.Logger, error) {
	gates := featuregate.NewFeatureGate()
	if err := logsapi.AddFeatureGates(gates); err != nil {
		return klog.Logger{}, err
	}
	if err := logsapi.ValidateAndApply(flags, gates); err != nil {
		return klog.Logger{}, err
	}
	return klog.Background(), nil
}

// tuneCollector sets how the garbage collector trades CPU time for memory, unless the user has set $GOGC.
func tuneCollector(signsForTenants bool) {
	if os.Getenv("GOGC") != "" {
		return
	}
	if signsForTenants {
		// Requests leave much garbage beside a small heap. At 40 percent, collecting it takes a third of the CPU time.
		debug.SetGCPercent(200)
		return
	}
	// The heap is small, so collecting it more often costs little CPU time and saves much memory.
	debug.SetGCPercent(40)
}
