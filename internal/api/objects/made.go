package objects

import (
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/diag"
)

// MadeByCertlet reports whether certlet wrote the object, and would do so again: for a Service or Ingress, or as the built-in Issuer.
// It needs the managed fields, which the daemon's caches drop.
func (o *Object) MadeByCertlet() bool {
	return o.DerivedFrom != "" || diag.SetByCertlet(o, "data", names.SpecKey)
}
