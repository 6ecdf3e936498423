// Package certmanager translates cert-manager's specs and annotations into
// certlet's, for certlet convert and for --cert-manager-compat alike.
package certmanager

import (
	"cmp"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/documents"
)

// Group is that of cert-manager's Issuers and Certificates.
const Group = "cert-manager.io"

// Spec returns an Issuer's or Certificate's spec as certlet reads it, and the
// fields that it left out because they only steer machinery that certlet lacks.
func Spec(spec documents.Node) (text string, dropped []string, err error) {
	if spec = spec.Clone(); spec.Node == nil {
		return "", nil, nil
	}
	drop := func(from documents.Node, fields ...string) {
		for _, field := range fields {
			if from.Delete(field) {
				dropped = append(dropped, field)
			}
		}
	}
	drop(spec, "revisionHistoryLimit", "encodeUsagesInRequest")
	drop(spec.Get("secretTemplate", "annotations"), Group+"/allow-direct-injection")
	for _, solver := range spec.Get("acme", "solvers").Items() {
		for _, route := range solver.Get("http01").Fields() {
			drop(route, "podTemplate", "serviceType")
		}
	}
	// Of several ways to log in to Vault, cert-manager takes the first in this order.
	logins := []string{"tokenSecretRef", "appRole", "clientCertificate", "kubernetes", "aws"}
	auth := spec.Get("vault", "auth")
	if first := slices.IndexFunc(logins, func(login string) bool { return auth.Get(login).Node != nil }); first >= 0 {
		drop(auth, logins[first+1:]...)
	}
	// A ClusterIssuer is the Issuer of that name in the namespace.
	if ref := spec.Get("issuerRef"); cmp.Or(ref.Get("group").Text(), Group) == Group {
		ref.Delete("group", "kind")
	}
	var out strings.Builder
	err = documents.Write(&out, spec)
	return out.String(), dropped, err
}
