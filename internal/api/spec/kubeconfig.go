package spec

import (
	"cmp"
	"crypto/x509"
	"errors"
	"strings"
	"time"
	"unicode"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/certlet/certlet/internal/pki"
)

const (
	// minValidity is the shortest lifetime for which the API server issues a token.
	minValidity = 10 * time.Minute
	maxRoles    = 32
)

// Kubeconfig asks for a credential with permissions in the namespace.
type Kubeconfig struct {
	// SecretName is the Secret that gets the kubeconfig.
	SecretName string `json:"secretName"`
	// Roles are the roles to grant in this namespace. A plain name, such as view, is a ClusterRole, and role/NAME is a Role. Each must be
	// in --grantable-roles.
	Roles []string `json:"roles,omitempty"`
	// Validity is how long each credential lasts: at least 10m, and by default 24h.
	Validity Duration `json:"validity,omitempty"`
	// Server is the API server's URL to write into the kubeconfig. The default is the URL that certlet uses.
	Server string `json:"server,omitempty"`
	// CABundle is the root certificates that verify the API server, as PEM or as PEM in base64. The default is the cluster's CA.
	CABundle string `json:"caBundle,omitempty"`
	// SelfRefresh lets the credential read the Kubeconfig's Secret, so that its holder can fetch each renewed credential.
	SelfRefresh       bool               `json:"selfRefresh,omitempty"`
	ClientCertificate *ClientCertificate `json:"clientCertificate,omitempty"`

	roles []rbacv1.RoleRef
	host  string
	roots []*x509.Certificate
}

// ClientCertificate makes the credential a client certificate instead of a ServiceAccount token.
type ClientCertificate struct {
	// IssuerRef is a ca Issuer that the API server trusts for clients.
	IssuerRef IssuerRef `json:"issuerRef"`
	// Username is the user's name. It must be in --grantable-subjects.
	Username string `json:"username"`
	// Groups are the user's groups. Each must be in --grantable-subjects.
	Groups []string `json:"groups,omitempty"`
}

// ParseKubeconfig reads a Kubeconfig's spec.
func ParseKubeconfig(text string) (*Kubeconfig, error) { return parse(text, (*Kubeconfig).check) }

// RoleRefs returns Roles, parsed.
func (k *Kubeconfig) RoleRefs() []rbacv1.RoleRef { return k.roles }

// Host returns the host name in Server.
func (k *Kubeconfig) Host() string { return k.host }

// Roots returns the certificates in CABundle.
func (k *Kubeconfig) Roots() []*x509.Certificate { return k.roots }

func (k *Kubeconfig) check() (err error) {
	k.Validity = cmp.Or(k.Validity, Duration(day))
	if k.Validity < Duration(minValidity) {
		return fieldError("validity", "must be at least 10m")
	}
	if len(k.Roles) > maxRoles {
		return fieldError("roles", "the limit is %d", maxRoles)
	}
	if err := targetSecret("secretName", k.SecretName); err != nil {
		return err
	}

	if k.roles, err = convertAll("roles", k.Roles, RoleRef); err != nil {
		return err
	}
	if k.roots, err = caBundle("caBundle", k.CABundle); err != nil {
		return err
	}
	if k.Server != "" {
		if k.host, err = httpsHost("server", k.Server, "https://api.example.com:6443"); err != nil {
			return err
		}
	}
	return k.ClientCertificate.check()
}

func (c *ClientCertificate) check() (err error) {
	if c == nil {
		return nil
	}
	if c.IssuerRef.Name == "" {
		return fieldError("clientCertificate.issuerRef.name", "is required; name a ca Issuer that the API server trusts for clients")
	}
	if _, err := SubjectName(c.Username); err != nil {
		return fieldError("clientCertificate.username", "%q %v", truncate(c.Username), err)
	}
	if c.Groups, err = convertAll("clientCertificate.groups", c.Groups, SubjectName); err != nil {
		return err
	}
	return c.IssuerRef.check("clientCertificate.issuerRef")
}

// RoleRef parses the name of a role: "view" or "clusterrole/view" for a ClusterRole, and "role/deployer" for a Role.
func RoleRef(text string) (rbacv1.RoleRef, error) {
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: strings.TrimSpace(text)}
	if kind, name, hasKind := strings.Cut(ref.Name, "/"); hasKind {
		switch {
		case strings.EqualFold(kind, "role"):
			ref.Kind = "Role"
			ref.Name = name
		case strings.EqualFold(kind, "clusterrole"):
			ref.Name = name
		}
	}

	if !IsWord(ref.Name) || strings.Contains(ref.Name, "*") || len(content.IsPathSegmentName(ref.Name)) > 0 {
		return ref, errors.New("is neither a ClusterRole, such as view, nor a Role, such as role/deployer")
	}
	return ref, nil
}

// RoleName is the reverse of RoleRef.
func RoleName(ref rbacv1.RoleRef) string {
	if ref.Kind == "Role" {
		return "role/" + ref.Name
	}
	return ref.Name
}

// SubjectName checks the name of a user or group for a client certificate.
func SubjectName(name string) (string, error) {
	switch {
	case name == "" || len(name) > pki.MaxCommonName || strings.ContainsFunc(name, unicode.IsControl):
		return "", errors.New("must be from 1 to 64 printable bytes")
	case strings.HasPrefix(strings.ToLower(name), "system:"):
		return "", errors.New("is one of Kubernetes' own names, which certlet never gives out")
	}
	return name, nil
}
