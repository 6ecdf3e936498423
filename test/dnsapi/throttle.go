package dnsapi

import (
	"net/http"
	"strconv"
	"sync/atomic"
)

// Throttle is an API's rate limit.
type Throttle struct{ retryAfter, requests atomic.Int64 }

// ThrottleOnce has the next request refused, and asks for a pause where the API does that.
func (t *Throttle) ThrottleOnce(seconds int64) { t.retryAfter.Store(seconds) }

// Requests is how many the API has had, not counting logins.
func (t *Throttle) Requests() int64 { return t.requests.Load() }

// throttled counts a request, and reports whether to refuse it.
func (t *Throttle) throttled(header http.Header) bool {
	t.requests.Add(1)
	seconds := t.retryAfter.Swap(0)
	if seconds > 0 {
		header.Set("Retry-After", strconv.FormatInt(seconds, 10))
	}
	return seconds > 0
}
