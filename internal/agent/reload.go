package agent

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/certlet/certlet/internal/network"
	"github.com/certlet/certlet/internal/retry"
)

// reloadTimeout is how long a program may take to answer the POST.
const reloadTimeout = 30 * time.Second

// keepReloaded tells the program of each renewal, and tries again until it has taken the news. It returns nil when ctx ends.
// The first identity needs no reload, because the other containers start only once it is there.
func (a *agent) keepReloaded(ctx context.Context, renewals *follower) error {
	delays := retry.Backoff{First: time.Second, Longest: time.Minute}
	var tryAgain <-chan time.Time
	failures := 0
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-renewals.replaced:
			if previous := renewals.advance(); previous == nil {
				continue
			}
			failures = 0
		case <-tryAgain:
		}

		if err := a.reload(ctx); err != nil {
			delay := delays.Delay(failures)
			failures++
			tryAgain = time.After(delay)
			a.Log.Warn("Could not have the program reload", "reload", a.Reload.String(), "err", err, "retryIn", delay)
			continue
		}
		tryAgain = nil
		a.Log.Info("Told the program to reload", "reload", a.Reload.String())
	}
}

func (a *agent) reload(ctx context.Context) error {
	if a.Reload.URL != nil {
		return a.post(ctx)
	}
	main, err := findMainProcess(a.Processes)
	if err != nil {
		return err
	}
	return main.send(a.Reload.Signal)
}

func (a *agent) post(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.Reload.URL.String(), http.NoBody)
	if err != nil {
		return err
	}
	// A redirect or a proxy would take the request out of the pod.
	client := a.Dial.HTTPClient(network.HTTPOptions{Timeout: reloadTimeout, Direct: true, SingleUse: true, CheckRedirect: network.NoRedirect})
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()

	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered the POST with status %d; check the URL in certlet.io/reload, and the program's log", response.StatusCode)
	}
	return nil
}
