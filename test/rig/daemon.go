package rig

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/certlet/certlet/test/programs"
)

// Instance is an installation of certlet.
type Instance struct {
	team *Team
	Name string
	Args []string
	// RBAC is what certlet rbac printed for it.
	RBAC string
	// Config has its ServiceAccount's token.
	Config *rest.Config
}

// Install applies what certlet rbac prints for args, as the team.
func (t *Team) Install(args ...string) *Instance {
	t.Helper()
	return t.install(nil, args)
}

// InstallAsClusterAdmin is Install for rights that the team cannot grant.
func (t *Team) InstallAsClusterAdmin(args ...string) *Instance {
	t.Helper()
	return t.install([]string{t.AsClusterAdmin()}, args)
}

func (t *Team) install(as, args []string) *Instance {
	t.Helper()
	name, rbac := "certlet", t.Certlet(append([]string{"rbac"}, args...)...)
	for _, arg := range args {
		if given, ok := strings.CutPrefix(arg, "--name="); ok {
			name = given
		}
	}
	t.Apply(rbac, as...)
	i := t.Installed(name)
	i.Args, i.RBAC = args, rbac
	return i
}

// Installed returns the installation that has this ServiceAccount.
func (t *Team) Installed(name string) *Instance {
	i := &Instance{team: t, Name: name, Config: Must(Cluster.ServiceAccount(t.Context(), t.Namespace, name))}
	t.Confidential(i.Config.BearerToken)
	return i
}

// Run installs certlet and starts one replica.
func (t *Team) Run(args ...string) *Replica {
	t.Helper()
	return t.Install(args...).Start()
}

// Replica is a certlet process.
type Replica struct {
	*programs.Process
	*Instance
}

// Start starts a replica with more flags, and waits until it is ready.
func (i *Instance) Start(more ...string) *Replica {
	i.team.Helper()
	r := i.Launch(more...)
	i.team.Eventually(func() error {
		if r.Exited() {
			i.team.Fatalf("certlet exited: %v", r.Wait())
		}
		_, err := r.Get("/readyz")
		return err
	})
	return r
}

// Launch starts a replica, and does not wait.
func (i *Instance) Launch(more ...string) *Replica {
	t := i.team
	t.mu.Lock()
	defer t.mu.Unlock()
	name := fmt.Sprintf("%s-%d", i.Name, len(t.replicas))
	cmd := exec.Command(Must(t.Binary()), slices.Concat([]string{
		"--namespace=" + t.Namespace, "--kubeconfig=" + t.Kubeconfig(name, i.Config),
		"--http-address=127.0.0.1:0", "--http01-address=127.0.0.1:0", "--signer-address=127.0.0.1:0",
	}, i.Args, more)...)
	// certlet chooses its own GOGC, as it does in a pod, whatever the tests run with.
	own := []string{"GOGC=", "CERTLET_TEST_CLOCK=" + filepath.Join(t.Dir, "clock")}
	cmd.Env = slices.Concat(os.Environ(), own, t.Env, t.CertletEnv)
	r := &Replica{Process: Must(programs.Start(cmd, filepath.Join(t.Dir, name+".log"))), Instance: i}
	t.replicas = append(t.replicas, r)
	return r
}

// Address returns where the replica said that it serves something.
func (r *Replica) Address(what string) string {
	if match := regexp.MustCompile(`"Serving ` + what + `[^"]*" address="([^"]+)"`).FindStringSubmatch(r.Log()); match != nil {
		return match[1]
	}
	return ""
}

// Get returns the body at a path of --http-address.
func (r *Replica) Get(path string) (string, error) {
	address := r.Address("metrics")
	if address == "" {
		return "", fmt.Errorf("%s is not listening", r.Name)
	}
	response, err := http.Get("http://" + address + path)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}

// Exited reports whether the process has ended.
func (r *Replica) Exited() bool {
	select {
	case <-r.Done():
		return true
	default:
		return false
	}
}

// Leads reports whether the replica has become the leader.
func (r *Replica) Leads() bool { return strings.Contains(r.Log(), `"Leading"`) }

// AwaitLog waits until the log holds all of parts.
func (r *Replica) AwaitLog(parts ...string) {
	r.team.Helper()
	r.team.Eventually(func() error { return Holds(r.Log(), parts...) })
}

// Restart stops the replica, and returns a new one once that leads.
func (r *Replica) Restart(more ...string) *Replica {
	r.team.Helper()
	r.Stop()
	next := r.Start(more...)
	next.AwaitLog(`"Leading"`)
	return next
}

// Advance moves the clock of every Testbed replica forward.
func (t *Team) Advance(d time.Duration) {
	t.ahead += d
	t.Check(os.Rename(t.File("clock.next", []byte(t.ahead.String())), filepath.Join(t.Dir, "clock")))
}

// TravelTo sets that clock, also to the past.
func (t *Team) TravelTo(moment time.Time) { t.Advance(moment.Sub(t.Now())) }

// Now is the time on that clock.
func (t *Team) Now() time.Time { return time.Now().Add(t.ahead) }

// Metric returns the value of one series, or 0 if there is none.
func (r *Replica) Metric(series string) (value float64) {
	page, _ := r.Get("/metrics")
	if _, rest, found := strings.Cut(page, "\n"+series+" "); found {
		_, _ = fmt.Sscan(rest, &value)
	}
	return value
}

// AwaitIdle waits until a loop has done at least so many syncs, and has none waiting.
func (r *Replica) AwaitIdle(loop string, syncs float64) {
	r.team.Helper()
	r.team.Eventually(func() error {
		if done := r.Metric(`workqueue_work_duration_seconds_count{name="` + loop + `"}`); done < syncs ||
			r.Metric(`workqueue_depth{name="`+loop+`"}`) > 0 {
			time.Sleep(time.Second)
			return fmt.Errorf("%s has done %.0f syncs", loop, done)
		}
		return nil
	})
}
