package spec

import (
	"cmp"
	"crypto/x509"
	"net/url"
	"strings"
)

// Remote is an Issuer of another namespace, whose certlet runs the signer controller.
type Remote struct {
	// Server is the signer's URL, such as https://certlet-signer.pki.svc.
	Server string `json:"server"`
	// Issuer is the name of the Issuer in the signer's namespace.
	Issuer string `json:"issuer"`
	// CABundle is the PEM roots from the ConfigMap certlet-ca-bundle in the signer's namespace. certlet follows later rotations of those
	// roots by itself.
	CABundle string `json:"caBundle"`
	// ServiceAccountRef is the ServiceAccount whose token certlet sends to the signer. It must be in --issuer-service-accounts. The default
	// is the first in that list.
	ServiceAccountRef *AccountRef `json:"serviceAccountRef,omitempty"`

	url   *url.URL
	roots []*x509.Certificate
}

// AccountRef names a ServiceAccount.
type AccountRef struct {
	// Name is the ServiceAccount's name.
	Name string `json:"name"`
}

// URL is Server, parsed.
func (r *Remote) URL() *url.URL { return r.url }

// Roots returns the certificates in CABundle.
func (r *Remote) Roots() []*x509.Certificate { return r.roots }

// Account returns the ServiceAccount whose token is sent to the signer. If the spec names none, it returns the first of listed,
// which is the value of --issuer-service-accounts, or "" if listed is empty.
func (r *Remote) Account(listed []string) string {
	if r.ServiceAccountRef != nil {
		return r.ServiceAccountRef.Name
	}
	return cmp.Or(listed...)
}

func (r *Remote) check() (err error) {
	server := strings.ToLower(strings.TrimSuffix(strings.TrimSpace(r.Server), "/"))
	r.url, err = uri(server)
	if err != nil || r.url.Hostname() == "" || server != "https://"+r.url.Host {
		return fieldError("remote.server", "must be an https URL with no user, path or query, such as https://certlet-signer.pki.svc")
	}

	if r.CABundle == "" {
		return fieldError("remote.caBundle", "is required; paste ca.crt from the ConfigMap certlet-ca-bundle of the signer's namespace")
	}
	if r.roots, err = caBundle("remote.caBundle", r.CABundle); err != nil {
		return err
	}

	if err := objectName("remote.issuer", r.Issuer); err != nil {
		return err
	}
	if r.ServiceAccountRef == nil {
		return nil
	}
	return objectName("remote.serviceAccountRef.name", r.ServiceAccountRef.Name)
}
