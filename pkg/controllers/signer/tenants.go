package signer

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/listener"
	"github.com/certlet/certlet/internal/trust"
)

// recordTimeout is the longest that a slow API server can hold up a tenant's news.
const recordTimeout = 2 * time.Second

// remember records a tenant's poll, if that says anything new. sent has the roots in the answer. A failure does not fail the poll,
// since news of a compromise waits for nothing, and the next poll tries again.
func (c *controller) remember(ctx context.Context, call listener.Call[signing.DescribeRequest], sent signing.Holdings) {
	known, _ := c.book.Tenants.Get(ctx, trust.Tenant{Namespace: call.Namespace, Issuer: call.Issuer})
	facts, isNews := known.With(readPoll(call.Body, sent, c.clock.Now()))
	if !isNews || !c.recordings.Take(call.Namespace, time.Now()) {
		return
	}

	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	if err := c.book.Tenants.AddOrLearn(ctx, daemon.ForCaller, facts); err != nil {
		klog.FromContext(ctx).Error(err, "Could not record a tenant's poll, so status and rotate-ca go by its last one", "issuer", call.Issuer)
	}
}

// readPoll trusts nothing in request. A tenant whose word cannot be stored counts as one that has said nothing.
func readPoll(request signing.DescribeRequest, sent signing.Holdings, now time.Time) trust.Poll {
	poll := trust.Poll{At: now.UTC(), Silent: true, Holdings: sent}
	if len(validation.IsDNS1123Subdomain(request.From)) > 0 {
		return poll
	}
	poll.From = request.From
	if request.Holdings != nil && request.Holdings.IsValid() {
		poll.Silent = false
		poll.Holdings = *request.Holdings
	}
	return poll
}
