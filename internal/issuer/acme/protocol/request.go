package protocol

import (
	"net"
	"slices"
	"time"

	acmez "github.com/mholt/acmez/v3/acme"
)

// Request is what an order is for. A change of it begins another.
type Request struct {
	Issuer      string            `json:"issuer"`
	Server      string            `json:"server"`
	Profile     string            `json:"profile,omitempty"`
	DNSNames    []string          `json:"dnsNames,omitempty"`
	IPAddresses []net.IP          `json:"ipAddresses,omitempty"`
	Subject     string            `json:"subject,omitempty"`
	Lifetime    time.Duration     `json:"lifetime,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	// Replaces is the CertificateID of the certificate that is being renewed.
	Replaces string `json:"replaces,omitempty"`
}

func (r Request) identifiers() (all []acmez.Identifier) {
	for _, name := range r.DNSNames {
		all = append(all, acmez.Identifier{Type: "dns", Value: name})
	}
	for _, ip := range r.IPAddresses {
		all = append(all, acmez.Identifier{Type: "ip", Value: ip.String()})
	}
	return all
}

// Names reports whether the request is for this name or address.
func (r Request) Names(name string) bool {
	return slices.ContainsFunc(r.identifiers(), func(id acmez.Identifier) bool { return id.Value == name })
}

// matches reports whether order is for the same names and profile.
func (r Request) matches(order Order) bool {
	wanted := r.identifiers()
	missing := slices.ContainsFunc(wanted, func(id acmez.Identifier) bool { return !slices.Contains(order.Identifiers, id) })
	return !missing && len(order.Identifiers) == len(wanted) && (r.Profile == "" || order.Profile == r.Profile)
}
