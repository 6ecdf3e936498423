package signing

import (
	"regexp"
	"slices"
)

// maxHoldings is the most items in each list of Holdings, so that no tenant can make its record at the signer grow without end.
const maxHoldings = 32

// Holdings is what a tenant has from an Issuer. The signer stores it, so its JSON is also a storage format.
// Every CA is given by its pki.ID, and every list is in order.
type Holdings struct {
	// Roots are the Issuer's roots that the tenant publishes, and ServerRoots those with which it verifies the signer.
	Roots       []string `json:"roots,omitempty"`
	ServerRoots []string `json:"serverRoots,omitempty"`
	// Certificates counts the tenant's valid certificates, including those that its own intermediates have signed.
	Certificates []Count `json:"certificates,omitempty"`
}

// Count is how many certificates have one origin.
type Count struct {
	Origin
	Count int `json:"count"`
}

// Origin is where a certificate comes from.
type Origin struct {
	// Root is the nearest root above the certificate. It is empty if the certificate's ca.crt no longer has that root.
	Root string `json:"root,omitempty"`
	// CA is set if a ca Issuer of the signer has signed the certificate itself.
	CA string `json:"ca,omitempty"`
}

var idShape = regexp.MustCompile(`^[0-9a-f]{32}$`)

// IsValid reports whether h is small enough to store, and holds nothing but IDs and counts.
func (h Holdings) IsValid() bool {
	if max(len(h.Roots), len(h.ServerRoots), len(h.Certificates)) > maxHoldings {
		return false
	}
	ids := slices.Concat(h.Roots, h.ServerRoots)
	for _, counted := range h.Certificates {
		if counted.Count < 1 || counted.Count > 1<<24 {
			return false
		}
		ids = append(ids, counted.Root, counted.CA)
	}
	return !slices.ContainsFunc(ids, func(id string) bool { return id != "" && !idShape.MatchString(id) })
}

// HasSameRoots reports whether two Holdings differ in nothing but their counts.
func (h Holdings) HasSameRoots(other Holdings) bool {
	sameOrigin := func(a, b Count) bool { return a.Origin == b.Origin }
	return slices.Equal(h.Roots, other.Roots) && slices.Equal(h.ServerRoots, other.ServerRoots) &&
		slices.EqualFunc(h.Certificates, other.Certificates, sameOrigin)
}
