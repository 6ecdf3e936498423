package spec

import (
	"cmp"
	"crypto/x509"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/pki"
)

// Remote is an Issuer of another namespace, whose certlet runs the signer controller.
type Remote struct {
	// Server is the signer's URL, such as https://certlet-signer.pki.svc.
	Server string `json:"server"`
	// Issuer is the name of the Issuer in the signer's namespace.
	Issuer string `json:"issuer"`
	// CABundle is that namespace's certlet-ca-bundle, in PEM. Later rotations are followed.
	CABundle string `json:"caBundle"`
	// ServiceAccountRef picks one of --issuer-service-accounts, whose token is shown to the signer. The default is the first.
	ServiceAccountRef *AccountRef `json:"serviceAccountRef,omitempty"`

	url   *url.URL
	roots []*x509.Certificate
}

// AccountRef names a ServiceAccount.
type AccountRef struct {
	// Name is the ServiceAccount's.
	Name string `json:"name"`
}

// URL is Server, parsed.
func (r *Remote) URL() *url.URL { return r.url }

// Roots are those of CABundle.
func (r *Remote) Roots() []*x509.Certificate { return r.roots }

// Account is the ServiceAccount whose token is shown, given --issuer-service-accounts, or "".
func (r *Remote) Account(listed []string) string {
	if r.ServiceAccountRef != nil {
		return r.ServiceAccountRef.Name
	}
	return cmp.Or(listed...)
}

func (r *Remote) check() (err error) {
	server := strings.ToLower(strings.TrimSuffix(strings.TrimSpace(r.Server), "/"))
	if r.url, err = uri(server); err != nil || r.url.Hostname() == "" || server != "https://"+r.url.Host {
		return fieldError("remote.server", "must be an https URL with no user, path or query, such as https://certlet-signer.pki.svc")
	}
	if r.CABundle == "" {
		return fieldError("remote.caBundle", "is required; paste ca.crt from the ConfigMap certlet-ca-bundle of the signer's namespace")
	}
	if r.roots, err = caBundle("remote.caBundle", r.CABundle); err != nil {
		return err
	}
	if r.ServiceAccountRef != nil {
		err = objectName("remote.serviceAccountRef.name", r.ServiceAccountRef.Name)
	}
	return cmp.Or(objectName("remote.issuer", r.Issuer), err)
}

// CheckShareable returns why the Issuer cannot sign for other namespaces.
func (i *Issuer) CheckShareable() error {
	switch {
	case i.ACME != nil && slices.ContainsFunc(i.ACME.Solvers, func(s Solver) bool { return s.DNS01 == nil }):
		return errors.New("it has an http01 solver, which could answer only in its own namespace; share one whose solvers are all dns01")
	case i.CA == nil && i.Vault == nil && i.ACME == nil:
		return errors.New("only a ca, vault or acme Issuer can be shared")
	}
	return nil
}

// SignsAtOnce reports whether the Issuer is sure to need no order.
func (i *Issuer) SignsAtOnce() bool { return i.ACME == nil && i.Remote == nil }

// CSRForm is what the Issuer passes on to its CA.
func (i *Issuer) CSRForm() pki.CSRForm {
	switch {
	case i.ACME != nil:
		return pki.NamesCSR
	case i.Vault != nil:
		return pki.FullCSR
	}
	return pki.KeyCSR
}
