package challenges

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/certlet/certlet/internal/network"
)

const (
	checkTimeout = 10 * time.Second
	// checkPasses is how many requests in a row must succeed. Each has a new connection, because an ingress controller's
	// replicas learn of a route one by one.
	checkPasses  = 5
	maxAnswer    = 1024
	maxRedirects = 10
)

var errRedirect = errors.New("redirected too often, or to a port other than 80 and 443, which a CA does not follow")

// check fetches the answer as the CA will. Its error never quotes a response's body.
func (r route) check(ctx context.Context) error {
	address := url.URL{Scheme: "http", Host: r.Name, Path: r.path()}
	if strings.Contains(r.Name, ":") {
		address.Host = "[" + r.Name + "]"
	}

	for range checkPasses {
		if err := r.get(ctx, address.String()); err != nil {
			return fmt.Errorf("GET %s: %w; see that the name leads to your ingress or gateway on port 80, and that the Service %s exists",
				&address, err, r.service())
		}
	}
	return nil
}

func (r route) get(ctx context.Context, address string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	req.Header.Set("User-Agent", "certlet")
	response, err := r.selfCheck.Do(req)
	if err != nil {
		return describeFailedGet(err)
	}
	defer func() { _ = response.Body.Close() }()

	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("status %d", response.StatusCode)
	}
	// A body that breaks off fails the comparison.
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if strings.TrimSpace(string(body)) != r.Answer {
		return errors.New("status 200, but from something other than certlet")
	}
	return nil
}

func describeFailedGet(err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed
	}
	if failed, ok := errors.AsType[*url.Error](err); ok && (failed.Timeout() || errors.Is(err, errRedirect)) {
		return failed.Err
	}
	// The HTTP client's message would quote what the server sent.
	return errors.New("the answer was not HTTP")
}

func newSelfCheckClient(dial network.DialFunc, nameservers []string) *http.Client {
	if len(nameservers) > 0 {
		dial = resolvingAt(nameservers, dial)
	}
	return dial.HTTPClient(network.HTTPOptions{
		Timeout:   checkTimeout,
		SingleUse: true,
		// A redirect to HTTPS leads to a server that still lacks its certificate. CAs do not verify it either.
		TLS:           &tls.Config{InsecureSkipVerify: true},
		CheckRedirect: redirectAsACAWould,
	})
}

func redirectAsACAWould(next *http.Request, earlier []*http.Request) error {
	port := next.URL.Port()
	usualPort := port == "" || port == "80" || port == "443"
	if !usualPort || len(earlier) >= maxRedirects {
		return errRedirect
	}
	return nil
}
