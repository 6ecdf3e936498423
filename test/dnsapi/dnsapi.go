// Package dnsapi holds local stand-ins for DNS providers' APIs. Each writes its
// records through to a real name server, so that a real CA can validate them.
package dnsapi

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/miekg/dns"
)

// The hosts that a proxy must lead to the stand-ins.
const (
	CloudflareHost = "api.cloudflare.com"
	Route53Host    = "route53.amazonaws.com"
	// STSHost serves a solver with no region. With one, it is sts.<region>.amazonaws.com.
	STSHost = "sts.amazonaws.com"
)

// pageSize is far below the real ones, so that a few items need paging.
const pageSize = 2

func txt(name, value string) string { return fmt.Sprintf("%s 1 TXT %q", dns.Fqdn(name), value) }

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The client may have gone.
}
