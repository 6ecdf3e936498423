package agent

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/certlet/certlet/internal/api/sidecar"
)

// changeRoots makes the sidecar renew at once.
func (p *pod) changeRoots() {
	before := must(directory(p.Dir).load()).svid.Certificates[0]
	p.write(p.CAFile, string(must(os.ReadFile(p.CAFile)))+"\n")
	eventually(p.t, func() error {
		if now, err := directory(p.Dir).load(); err != nil || now.svid.Certificates[0].Equal(before) {
			return errors.Join(errors.New("it has not renewed"), err)
		}
		return nil
	})
}

func TestPostsAfterARenewalUntilTheProgramAgrees(t *testing.T) {
	p := newPod(t, newCA(), time.Hour)
	var posts atomic.Int32
	program := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || r.URL.Path != "/reload" {
			t.Errorf("the program got %s %s", r.Method, r.URL)
		}
		if posts.Add(1) == 1 {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		}
	}))
	t.Cleanup(program.Close)
	p.Reload = must(sidecar.ParseReload(program.URL + "/reload"))
	p.start()
	eventually(t, func() error { return Check(p.Dir) })
	if posts.Load() > 0 {
		t.Error("it reloaded for the first identity")
	}

	p.changeRoots()
	eventually(t, func() error {
		if got := posts.Load(); got != 2 {
			return fmt.Errorf("the program got %d requests", got)
		}
		return nil
	})
}

func TestFindsTheMarkedContainersFirstProcess(t *testing.T) {
	proc := fstest.MapFS{"meminfo": {}}
	add := func(id, parent, started int, name, mount string) {
		stat := fmt.Sprintf("%d (%s) S %d %s%d %s\n", id, name, parent, strings.Repeat("0 ", 17), started, strings.Repeat("0 ", 30))
		proc[strconv.Itoa(id)+"/stat"] = &fstest.MapFile{Data: []byte(stat)}
		proc[strconv.Itoa(id)+"/mountinfo"] = &fstest.MapFile{Data: []byte("90 80 0:5 /signal " + mount + " ro - tmpfs tmpfs rw\n")}
	}
	add(1, 0, 10, "pause", "/dev")
	add(7, 0, 20, "other", "/run/certlet")
	if _, err := findMainProcess(proc); holds(err, "shareProcessNamespace") != nil {
		t.Errorf("with no marked process: got %v", err)
	}

	add(3, 0, 900, "kubectl exec", "/run/certlet-reload")
	add(8, 1, 25, "orphan", "/run/certlet-reload")
	add(40, 0, 30, "a) (b", "/run/certlet-reload")
	add(41, 40, 30, "worker", "/run/certlet-reload")
	if got, err := findMainProcess(proc); err != nil || got.id != 40 || got.name != "a) (b" {
		t.Errorf("got %+v, %v", got, err)
	}
}
