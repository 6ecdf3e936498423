package dns01

import (
	"context"
	"time"

	"github.com/miekg/dns"

	"github.com/certlet/certlet/internal/issuer/cloudapi"
)

const dnsTimeout = 5 * time.Second

// exchange sends a message, and again by TCP if the answer did not fit. It may
// return both an answer and an error, when the answer's signature is wrong.
func exchange(ctx context.Context, client dns.Client, server string, message *dns.Msg) (*dns.Msg, error) {
	client.Timeout = dnsTimeout
	conn, err := client.DialContext(ctx, server)
	if err != nil {
		return nil, cloudapi.NetworkCause(err)
	}
	defer func() { _ = conn.Close() }()
	// The library heeds a deadline, but not cancellation.
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	// Signing takes the TSIG record out of the message.
	answer, _, err := client.ExchangeWithConnContext(ctx, message.Copy(), conn)
	switch {
	case answer != nil && answer.Truncated && client.Net != "tcp":
		client.Net = "tcp"
		return exchange(ctx, client, server, message)
	case err == nil:
		return answer, nil
	case ctx.Err() != nil:
		err = ctx.Err()
	}
	return answer, cloudapi.NetworkCause(err)
}
