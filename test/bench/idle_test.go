package bench

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/certlet/certlet/test/controlplane"
	"github.com/certlet/certlet/test/rig"
)

// idleCertificates is how many each instance looks after.
const idleCertificates = 10

// startPair returns a leader whose certificates are Ready, and its standby.
func startPair(team *rig.Team, args []string) (leader, standby *rig.Replica) {
	putCertificates(team, idleCertificates, "ECDSA")
	instance := team.Install(args...)
	until(team, "configmaps", idleCertificates, readyCertificate, func() { leader = instance.Launch() })
	return leader, instance.Start()
}

func BenchmarkTakeover(b *testing.B) {
	takeover := func(what string, signal syscall.Signal, args []string, limit float64) []figure {
		team := rig.New(b)
		leader, standby := startPair(team, args)
		defer standby.Stop()
		// By then the standby has closed the watches that it must open again.
		leader.Settle()
		took := until(team, "configmaps", 1, readyCertificate, func() {
			team.Check(leader.Signal(signal))
			<-leader.Done()
			team.Put(name(idleCertificates)+".certificate", spec(idleCertificates, "ECDSA"))
		})
		return []figure{{what: what, unit: "s", certlet: took.Seconds(), gate: limit}}
	}
	installed := rig.New(b).InstalledArgs()
	record(b, median(func() []figure {
		return takeover("From SIGTERM of the leader to the next certificate, as installed", syscall.SIGTERM, installed, 0.5)
	})...)
	record(b, takeover("Failover after SIGKILL, as installed", syscall.SIGKILL, installed, 75)...)
	record(b, takeover("Failover after SIGKILL, with the flags' defaults", syscall.SIGKILL, nil, 25)...)
}

// load is what the control plane uses while nothing happens: thousandths of a core, and MiB.
type load struct{ etcdCPU, serverCPU, serverLive, serverResident float64 }

func measureLoad(b *testing.B, period time.Duration) (l load) {
	get := func(path string) []byte {
		return rig.Must(rig.Cluster.Client.Discovery().RESTClient().Get().RequestURI(path).DoRaw(b.Context()))
	}
	pids := rig.Cluster.PIDs()
	etcd, server := pids[0], pids[1]
	etcdBefore, serverBefore := cpuSeconds(etcd), cpuSeconds(server)
	time.Sleep(period)
	l.etcdCPU = 1000 * (cpuSeconds(etcd) - etcdBefore) / period.Seconds()
	l.serverCPU = 1000 * (cpuSeconds(server) - serverBefore) / period.Seconds()
	l.serverResident = ownMiB(server)
	// A profile forces a collection, and it takes two to empty the pools. What is left is in use.
	get("/debug/pprof/heap?gc=1")
	get("/debug/pprof/heap?gc=1")
	for _, match := range regexp.MustCompile(`(?m)^go_memstats_(?:heap_alloc|stack_inuse)_bytes (\S+)`).FindAllSubmatch(get("/metrics"), -1) {
		l.serverLive += rig.Must(strconv.ParseFloat(string(match[1]), 64)) / (1 << 20)
	}
	return l
}

// renewalsPerSecond is how often a watch is opened again. Each lasts longer than the benchmark.
func renewalsPerSecond(watch controlplane.Request) float64 {
	// Unless the client names a time, the API server allows at least its --min-request-timeout.
	seconds := cmp.Or(rig.Must(url.Parse(watch.URI)).Query().Get("timeoutSeconds"), "1800")
	return 1 / rig.Must(strconv.ParseFloat(seconds, 64))
}

// inParallel keeps the cores busy, and starves no step. A failure ends only its own goroutine, so it is looked for afterwards.
func inParallel(b *testing.B, count int, do func(i int)) {
	var group errgroup.Group
	group.SetLimit(2 * runtime.NumCPU())
	for i := 0; i < count && !b.Failed(); i++ {
		group.Go(func() error {
			do(i)
			return nil
		})
	}
	rig.Check(b, group.Wait())
	if b.Failed() {
		b.FailNow()
	}
}

// BenchmarkManyInstances runs 200 instances as installed, or as many as CERTLET_BENCH_INSTANCES says.
func BenchmarkManyInstances(b *testing.B) {
	const baseline, idle = 20 * time.Second, time.Minute
	count := rig.Must(strconv.Atoi(cmp.Or(os.Getenv("CERTLET_BENCH_INSTANCES"), "200")))
	args, teams := rig.New(b).InstalledArgs(), make([]*rig.Team, count)
	inParallel(b, count, func(i int) { teams[i] = rig.New(b) })
	without := measureLoad(b, baseline)

	leaders, standbys, users := make([]*rig.Replica, count), make([]*rig.Replica, count), map[string]bool{}
	inParallel(b, count, func(i int) { leaders[i], standbys[i] = startPair(teams[i], args) })
	leaders[count-1].Settle()
	var pids []int
	for i, team := range teams {
		pids = append(pids, leaders[i].PID(), standbys[i].PID())
		users["system:serviceaccount:"+team.Namespace+":certlet"] = true
	}
	start, ownBefore := time.Now(), cpuSeconds(pids...)
	with := measureLoad(b, idle)
	ownCPU := 1000 * (cpuSeconds(pids...) - ownBefore) / time.Since(start).Seconds()

	var memory, watches, requests, writes float64
	for _, pid := range pids {
		memory += ownMiB(pid)
	}
	for _, r := range rig.Must(rig.Cluster.Audit()) {
		if !users[r.User] || !strings.HasPrefix(r.UserAgent, "certlet/") {
			continue
		}
		if r.Open {
			watches++
			requests += renewalsPerSecond(r)
		}
		if r.Time.After(start) && r.Time.Before(start.Add(idle)) {
			requests += 1 / idle.Seconds()
			if r.IsWrite() {
				writes += 1 / idle.Seconds()
			}
		}
	}
	row := func(what, unit string, total, limit float64) figure {
		return figure{what: what, unit: unit, certlet: total / float64(count), gate: limit}
	}
	record(b,
		row(fmt.Sprintf("Each of %d idle instances as installed, of two replicas and %d certificates: watches", count, idleCertificates),
			"watches", watches, 10),
		row("Its requests, with the renewals of watches", "a second", requests, 0.15),
		row("Writes among those requests", "a second", writes, 0),
		row("What it adds to the API server's processor time", "millicores", with.serverCPU-without.serverCPU, 0),
		row("What it adds to etcd's processor time", "millicores", with.etcdCPU-without.etcdCPU, 0),
		row("What it adds to the API server's live heap and stacks", "MiB", with.serverLive-without.serverLive, 0),
		row("What it adds to the API server's resident memory", "MiB", with.serverResident-without.serverResident, 0),
		row("certlet CPU", "millicores", ownCPU, 0),
		row("certlet memory, without the shared pages of the program", "MiB", memory, 0))
	// Else each would take over as its leader stops.
	for _, standby := range standbys {
		standby.Stop()
	}
}
