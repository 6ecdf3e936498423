package issuer

import (
	"cmp"
	"context"
	"crypto/x509"
	"slices"

	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/pkg/controllers"
)

// CRLs returns the lists that a verifier needs for the named Issuer's certificates: those of its own CAs, and of the Issuers
// above them. With an error, it still returns the lists that it has.
func (r *Registry) CRLs(ctx context.Context, name string, authority daemon.Authority) (all CRLs, failed error) {
	issuers := []string{name}
	for i := 0; i < len(issuers); i++ {
		if slices.Contains(issuers[:i], issuers[i]) {
			continue
		}
		for archive := range typesThatAre[Archive](r) {
			found, err := archive.CRLs(ctx, issuers[i], authority)
			failed = cmp.Or(failed, err)
			all.Renewed = append(all.Renewed, found.Renewed...)
			all.Final = append(all.Final, found.Final...)
			all.Gaps = append(all.Gaps, found.Gaps...)
			issuers = append(issuers, found.Parents...)
		}
	}

	obj, _ := r.Lookup(ctx, name)
	if obj == nil || failed != nil {
		return all, failed
	}
	if _, hasCRLs := r.types[obj.Issuer.Type()].(Archive); !hasCRLs {
		return all, noCRL(name)
	}
	return all, nil
}

// CRL is CRLServer.CRL for the named Issuer.
func (r *Registry) CRL(ctx context.Context, name string) (*x509.RevocationList, error) {
	obj, err := r.Usable(ctx, name)
	if err != nil {
		return nil, err
	}
	server, serves := r.types[obj.Issuer.Type()].(CRLServer)
	if !serves {
		return nil, noCRL(name)
	}
	return server.CRL(ctx, obj)
}

func noCRL(name string) error {
	return controllers.Problemf(HasNoCRL, "Issuer %s is not a ca Issuer, so certlet cannot sign its CRL; get that from its CA", name)
}
