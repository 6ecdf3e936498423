package agent

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/certlet/certlet/internal/api/sidecar"
)

// process is what /proc/PID/stat says of a process.
type process struct {
	id, parent int
	name       string
	// started is in clock ticks since the node booted.
	started uint64
	// survives has a bit for each signal that the process handles, or that it blocks in order to wait for it.
	survives uint64
}

// findMainProcess returns the process that the container with sidecar.SignalMark was started as.
func findMainProcess(proc fs.FS) (process, error) {
	entries, err := fs.ReadDir(proc, ".")
	if err != nil {
		return process{}, err
	}

	var candidates []process
	for _, entry := range entries {
		// An entry that cannot be read is no process, or one that has just ended.
		p, err := readProcess(proc, entry.Name())
		// What the container runtime starts has no parent inside the pod.
		if err == nil && p.parent == 0 && hasSignalMark(proc, entry.Name()) {
			candidates = append(candidates, p)
		}
	}
	if len(candidates) == 0 {
		return process{}, errors.New("the container has no process; if it is running, check that the pod has shareProcessNamespace: true")
	}
	// The later ones are probes, hooks and kubectl exec.
	return slices.MinFunc(candidates, func(a, b process) int { return cmp.Or(cmp.Compare(a.started, b.started), a.id-b.id) }), nil
}

func hasSignalMark(proc fs.FS, id string) bool {
	mounts, _ := fs.ReadFile(proc, path.Join(id, "mountinfo"))
	// In most images /var/run is a link to /run, so only the last part of the path is certain.
	return bytes.Contains(mounts, []byte("/"+path.Base(sidecar.SignalMark)+" "))
}

// These are the numbers of the fields in proc_pid_stat(5).
const (
	statState   = 3
	statParent  = 4
	statStarted = 22
	statBlocked = 32
	statCaught  = 34
)

func readProcess(proc fs.FS, id string) (process, error) {
	number, err := strconv.Atoi(id)
	if err != nil {
		return process{}, err
	}
	stat, err := fs.ReadFile(proc, path.Join(id, "stat"))
	if err != nil {
		return process{}, err
	}

	// The name is in parentheses, and may itself hold spaces and parentheses.
	begin, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[end+1:]))
	if begin < 0 || end < begin || len(fields) <= statCaught-statState {
		return process{}, errors.New("it is not the status of a process")
	}
	field := func(n int) uint64 {
		value, _ := strconv.ParseUint(fields[n-statState], 10, 64)
		return value
	}
	return process{
		id:       number,
		parent:   int(field(statParent)),
		name:     string(stat[begin+1 : end]),
		started:  field(statStarted),
		survives: field(statBlocked) | field(statCaught),
	}, nil
}

// send signals the process, unless that would kill it by mistake: a program that is still starting, or a script that wraps it,
// has no handler yet.
func (p process) send(signal sidecar.Signal) error {
	meantToStop := signal == "SIGTERM" || signal == "SIGINT"
	if !meantToStop && p.survives&(1<<(signal.Number()-1)) == 0 {
		return fmt.Errorf("the container's main process, %s, does not handle %s; if it is a script, have it exec the program", p.name, signal)
	}

	target, err := os.FindProcess(p.id)
	if err != nil {
		return err
	}
	defer func() { _ = target.Release() }()
	err = target.Signal(signal.Number())
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("the container's main process, %s, runs as another user; set its runAsUser, and run certlet inject again", p.name)
	}
	return err
}
