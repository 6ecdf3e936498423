package programs

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

const kubectlBody = "the bytes of kubectl"

var kubectlSum = fmt.Sprintf("%x\n", sha256.Sum256([]byte(kubectlBody)))

func useEmptyCache(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir()) // macOS ignores XDG_CACHE_HOME.
}

func serveRelease(t *testing.T, sum string, kubectl http.HandlerFunc) source {
	path := "/v1.2.3/bin/" + runtime.GOOS + "/" + runtime.GOARCH + "/kubectl"
	mux := http.NewServeMux()
	mux.Handle(path, kubectl)
	mux.Handle(path+".sha256", text(sum))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return kubernetesRelease(server.URL, "1.2.3")
}

func text(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(body)) }
}

func expectKubectl(t *testing.T, from source) {
	t.Helper()
	path, err := from(t.Context(), Kubectl)
	if err != nil {
		t.Error(err)
		return
	}
	if got, err := os.ReadFile(path); err != nil || string(got) != kubectlBody {
		t.Errorf("got %q, %v; want %q", got, err, kubectlBody)
	}
	if info, err := os.Stat(path); err != nil || info.Mode()&0o100 == 0 {
		t.Errorf("%s is not executable: %v", path, err)
	}
}

func TestReleaseIsDownloadedOnce(t *testing.T) {
	useEmptyCache(t)
	var downloads atomic.Int32
	release := serveRelease(t, kubectlSum, func(w http.ResponseWriter, r *http.Request) {
		downloads.Add(1)
		text(kubectlBody)(w, r)
	})

	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() { expectKubectl(t, release) })
	}
	wg.Wait()
	if n := downloads.Load(); n != 1 {
		t.Errorf("downloaded %d times, want once", n)
	}
}

func TestFailedDownloadIsNotCached(t *testing.T) {
	cutShort := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "1000")
		text(kubectlBody)(w, r)
	}
	for _, tc := range []struct {
		name    string
		sum     string
		kubectl http.HandlerFunc
		want    string
	}{
		{"bad checksum", kubectlSum, text("other bytes"), "has checksum"},
		{"empty checksum", "", text(kubectlBody), "has checksum"},
		{"not published", kubectlSum, http.NotFound, "404"},
		{"cut short", kubectlSum, cutShort, "unexpected EOF"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			useEmptyCache(t)
			_, err := serveRelease(t, tc.sum, tc.kubectl)(t.Context(), Kubectl)
			if err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Fatalf("got %v, want an error with %q", err, tc.want)
			}
			expectKubectl(t, serveRelease(t, kubectlSum, text(kubectlBody)))
		})
	}
}
