// Package dnsapi holds local stand-ins for DNS providers' APIs. Each writes its
// records through to a real name server, so that a real CA can validate them.
package dnsapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/certlet/certlet/test/bind"
)

// The hosts that a proxy must lead to the stand-ins.
const (
	CloudflareHost = "api.cloudflare.com"
	Route53Host    = "route53.amazonaws.com"
	// STSHost serves a solver with no region. With one, it is sts.<region>.amazonaws.com.
	STSHost = "sts.amazonaws.com"

	DigitalOceanHost = "api.digitalocean.com"
	CloudDNSHost     = "dns.googleapis.com"
	GoogleTokenHost  = "oauth2.googleapis.com"
	// These two are those of Azure's public cloud.
	AzureLoginHost           = "login.microsoftonline.com"
	AzureResourceManagerHost = "management.azure.com"
)

// pageSize is far below the real ones, so that a few items need paging.
const pageSize = 2

// page returns the one of this index, and whether there are more.
func page[T any](items []T, index int) (_ []T, more bool) {
	rest := items[min(index*pageSize, len(items)):]
	return append([]T{}, rest[:min(pageSize, len(rest))]...), len(rest) > pageSize
}

// absolute returns the whole name of one that is relative to zone.
func absolute(name, zone string) string { return strings.TrimPrefix(name+"."+zone, "@.") }

// distinct reports whether values make a record set.
func distinct(values []string) bool {
	return len(values) > 0 && len(slices.Compact(slices.Sorted(slices.Values(values)))) == len(values)
}

// replace leaves exactly these values at name. Those that stay are never absent.
func replace(server *bind.Server, name string, values []string) error {
	old, err := server.TXT(name)
	for _, value := range values {
		err = errors.Join(err, server.Update(txt(name, value)))
	}
	for _, value := range old {
		if !slices.Contains(values, value) {
			err = errors.Join(err, server.Remove(txt(name, value)))
		}
	}
	return err
}

func txt(name, value string) string { return fmt.Sprintf("%s 1 TXT %q", dns.Fqdn(name), value) }

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The client may have gone.
}
