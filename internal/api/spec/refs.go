package spec

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/certlet/certlet/internal/api/records"
)

// KeyRef names a key of a Secret or ConfigMap in the namespace.
type KeyRef struct {
	// Name is the name of the resource, which must be in this namespace.
	Name string `json:"name"`
	// Key is the key in the resource's data that holds the value.
	Key string `json:"key,omitempty"`
}

// check requires a name, and a key unless there is a default.
func (r *KeyRef) check(path, defaultKey string) error {
	r.Key = cmp.Or(r.Key, defaultKey)
	if err := objectName(child(path, "name"), r.Name); err != nil {
		return err
	}
	return dataKey(child(path, "key"), r.Key)
}

// IssuerRef names an Issuer. Left out, it is the built-in CA.
type IssuerRef struct {
	// Name is the Issuer's name, in this namespace.
	Name string `json:"name,omitempty"`
	// Kind is optional, and exists for compatibility with cert-manager. One of: Issuer.
	Kind string `json:"kind,omitempty"`
	// Group is optional, and exists for compatibility with cert-manager. One of: certlet.io, cert-manager.io.
	Group string `json:"group,omitempty"`
}

func (r *IssuerRef) check(path string) error {
	if strings.EqualFold(r.Kind, "ClusterIssuer") {
		return fieldError(child(path, "kind"),
			"certlet serves one namespace and has no ClusterIssuer; make an Issuer in this namespace, which may be a remote one, and remove kind")
	}
	// This checks a copy, because filling in the default group would hide from the test below that the reference is empty.
	if err := oneOf(child(path, "group"), new(r.Group), "certlet.io", "cert-manager.io"); err != nil {
		return fmt.Errorf("%w; it is that of an external issuer, which certlet cannot call; "+
			"have it sign an intermediate CA, and use that in a ca Issuer", err)
	}
	if *r == (IssuerRef{}) {
		r.Name = records.BuiltinCA
	}
	if err := oneOf(child(path, "kind"), &r.Kind, "Issuer"); err != nil {
		return err
	}
	if err := oneOf(child(path, "group"), &r.Group, "certlet.io", "cert-manager.io"); err != nil {
		return err
	}
	return objectName(child(path, "name"), r.Name)
}

func objectName(path, name string) error {
	if name == "" {
		return fieldError(path, "is required")
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fieldError(path, "%q is not the name of an object in this namespace; use lower-case letters, digits, '-' and '.'", truncate(name))
	}
	return nil
}

// targetSecret checks the name of a Secret that certlet is asked to write.
func targetSecret(path, name string) error {
	if records.Reserved(name) {
		return fieldError(path, "certlet keeps the name %q for its own CA and records; choose another", name)
	}
	return objectName(path, name)
}

func dataKey(path, key string) error {
	if key == "" {
		return fieldError(path, "is required")
	}
	if len(validation.IsConfigMapKey(key)) > 0 {
		return fieldError(path, "%q is not a valid key; use letters, digits, '-', '_' and '.'", truncate(key))
	}
	return nil
}

// unlessEmpty returns nil for an empty reference. cert-manager's objects hold {name: ""} where a reference was left out.
func unlessEmpty(ref *KeyRef) *KeyRef {
	if ref != nil && *ref == (KeyRef{}) {
		return nil
	}
	return ref
}

func optionalRef(path string, ref *KeyRef) error {
	if ref == nil {
		return nil
	}
	return ref.check(path, "")
}
