package dns01

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/certlet/certlet/internal/spec"
)

// slowRoute53 takes a while to bring each change to all its sites.
type slowRoute53 struct {
	spread time.Duration

	mu      sync.Mutex
	calls   int
	changes []time.Time
	// values has the time of each value's last change.
	values map[string]time.Time
}

func (s *slowRoute53) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls++
	var id int
	if r.Method == http.MethodPost {
		body, _ := io.ReadAll(r.Body)
		id, s.changes = len(s.changes), append(s.changes, time.Now())
		s.values[strings.Split(string(body), "&#34;")[1]] = time.Now()
	} else if _, err := fmt.Sscanf(r.URL.Path, "/2013-04-01/change/%d", &id); err != nil {
		return nil, err
	}
	status := map[bool]string{false: "PENDING", true: "INSYNC"}[time.Since(s.changes[id]) >= s.spread]
	answer := fmt.Sprintf("<R><ChangeInfo><Id>/change/%d</Id><Status>%s</Status></ChangeInfo></R>", id, status)
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(answer))}, nil
}

func (s *slowRoute53) present(t *testing.T, pace *Pace, value string) error {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	provider, err := New(ctx, &spec.DNS01{Route53: &spec.Route53{AccessKeyID: "AKIA", SecretAccessKey: new(spec.KeyRef), HostedZoneID: "Z"}}, Env{
		HTTP: &http.Client{Transport: s}, Pace: pace,
		Secret: func(context.Context, spec.KeyRef, string) ([]byte, error) { return []byte("secret"), nil },
	})
	if err != nil {
		return err
	}
	return provider.Present(ctx, Record{FQDN: "_acme-challenge.example.com.", Zone: "example.com.", Value: value})
}

func TestABurstKeepsToRoute53sRateAndWastesNoChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 400
		server, pace, start := &slowRoute53{spread: 30 * time.Second, values: map[string]time.Time{}}, NewPace(), time.Now()
		var all sync.WaitGroup
		for i := range count {
			all.Go(func() {
				value := fmt.Sprint("v", i)
				for server.present(t, pace, value) != nil && time.Since(start) < time.Hour {
					time.Sleep(2 * time.Second)
				}
				server.mu.Lock()
				defer server.mu.Unlock()
				if time.Since(server.values[value]) < server.spread {
					t.Errorf("%s counted as presented before every site had it", value)
				}
			})
		}
		all.Wait()
		if took := time.Since(start); len(server.changes) != count || float64(server.calls) > pacedCalls*took.Seconds()+pacedBurst {
			t.Errorf("%d changes and %d calls in %s", len(server.changes), server.calls, took)
		}
	})
}

func TestAChangeThatStaysPendingIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &slowRoute53{spread: time.Hour, values: map[string]time.Time{}}
		if err := server.present(t, NewPace(), "v"); !strings.Contains(fmt.Sprint(err), "every site") {
			t.Errorf("got %v", err)
		}
	})
}
