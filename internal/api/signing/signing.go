// Package signing is the protocol of the listener that signs for pods and for other namespaces: JSON over TLS,
// with a ServiceAccount token as bearer. The sidecar imports it, so it knows nothing of client-go.
package signing

import (
	"net/url"
	"strings"
	"time"
)

// MaxRequest is the most bytes in a request's body.
const MaxRequest = 64 << 10

// Certificate is what was signed. Both fields are PEM.
type Certificate struct {
	// Chain begins with the leaf.
	Chain string `json:"chain"`
	Roots string `json:"roots"`
}

// Refusal is the body of every answer but 200.
type Refusal struct {
	// Reason is one CamelCase word, and Message gives the cause and the remedy.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Spec goes with the reason Narrowed.
	Spec string `json:"spec,omitempty"`
	// Status and RetryAfter, which may be zero, travel in the header.
	Status     int           `json:"-"`
	RetryAfter time.Duration `json:"-"`
}

func (r *Refusal) Error() string { return r.Reason + ": " + r.Message }

// Audience returns the audience of tokens for a server. It names the host, so a false server cannot replay a token elsewhere.
func Audience(server *url.URL) string {
	host := strings.TrimSuffix(strings.ToLower(server.Hostname()), ".")
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	if port := server.Port(); port != "" && port != "443" {
		host += ":" + port
	}
	return "certlet://" + host
}
