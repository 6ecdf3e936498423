package agent

import (
	"crypto/x509"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/certlet/certlet/internal/api/signing"
)

// renewalTime is up to a tenth of a certificate's life before the half, so that pods that started together drift apart.
// Life counts from receipt, since certificates are backdated. The result has no monotonic reading, which would miss a suspend.
func renewalTime(leaf *x509.Certificate, received time.Time) time.Time {
	// The second term holds if this node's clock is behind.
	life := max(min(leaf.NotAfter.Sub(received), leaf.NotAfter.Sub(leaf.NotBefore)), 2*time.Second)
	return received.Round(0).Add(life/2 - rand.N(life/10))
}

// backoff is the delay after so many failures in a row. Its limit falls with the time that the certificate has left.
func backoff(failures int, left time.Duration, err error) time.Duration {
	delay := 100 * time.Millisecond << min(failures-1, 10)
	if refusal, ok := errors.AsType[*signing.Refusal](err); ok {
		delay = max(delay, refusal.RetryAfter)
	}
	delay = min(delay, max(left/10, 4*time.Second), time.Minute)
	return delay + rand.N(delay/4)
}

// requestTimeout leaves time for several tries, in case one goes to a replica that is lost.
func requestTimeout(left time.Duration) time.Duration { return max(left/6, 3*time.Second) }
