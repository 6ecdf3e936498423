package spec

import (
	"cmp"
	"strings"
)

// VaultAuth is one way to log in to Vault.
type VaultAuth struct {
	// TokenSecretRef is a Secret with a Vault token. The default key is "token".
	TokenSecretRef *KeyRef `json:"tokenSecretRef,omitempty"`
	// AppRole logs in with a role ID and a secret ID.
	AppRole *VaultAppRole `json:"appRole,omitempty"`
	// ClientCertificate logs in with a TLS client certificate.
	ClientCertificate *VaultClientCertificate `json:"clientCertificate,omitempty"`
	// Kubernetes logs in with a ServiceAccount's token.
	Kubernetes *VaultKubernetes `json:"kubernetes,omitempty"`
	// AWS logs in as an IAM role.
	AWS *VaultAWS `json:"aws,omitempty"`
}

// VaultAppRole logs in with a role ID and a secret ID.
type VaultAppRole struct {
	// Path is where the auth method is mounted. The default is approle.
	Path string `json:"path,omitempty"`
	// RoleID is the role ID.
	RoleID string `json:"roleId"`
	// SecretRef is the Secret with the secret ID.
	SecretRef KeyRef `json:"secretRef"`
}

// VaultClientCertificate logs in with a TLS client certificate.
type VaultClientCertificate struct {
	// MountPath is where the auth method is mounted. The default is cert.
	MountPath string `json:"mountPath,omitempty"`
	// SecretName is the Secret with tls.crt and tls.key. By default certlet uses clientCertSecretRef and clientKeySecretRef.
	SecretName string `json:"secretName,omitempty"`
	// Name is the certificate role to log in as. By default Vault tries every role.
	Name string `json:"name,omitempty"`
}

// VaultKubernetes logs in with a ServiceAccount's token.
type VaultKubernetes struct {
	// MountPath is where the auth method is mounted. The default is kubernetes.
	MountPath string `json:"mountPath,omitempty"`
	// SecretRef is a Secret with a ServiceAccount token. Use it instead of serviceAccountRef.
	SecretRef *KeyRef `json:"secretRef,omitempty"`
	// ServiceAccountRef is the ServiceAccount to request tokens for. It must be in --issuer-service-accounts.
	ServiceAccountRef *VaultTokenRequest `json:"serviceAccountRef,omitempty"`
	// Role is the role to log in as.
	Role string `json:"role"`
}

// VaultTokenRequest names a ServiceAccount, and audiences to add to those that its token always has.
type VaultTokenRequest struct {
	// Name is the ServiceAccount's name.
	Name string `json:"name"`
	// Audiences are additional audiences for the ServiceAccount's token.
	Audiences []string `json:"audiences,omitempty"`
}

// Secret returns the reference to the token or secret ID to log in with, or nil.
func (a *VaultAuth) Secret() *KeyRef {
	switch {
	case a.AppRole != nil:
		return &a.AppRole.SecretRef
	case a.Kubernetes != nil:
		return a.Kubernetes.SecretRef
	}
	return a.TokenSecretRef
}

// ServiceAccount returns the ServiceAccount to log in as, or nil.
func (a *VaultAuth) ServiceAccount() *VaultTokenRequest {
	switch {
	case a.Kubernetes != nil:
		return a.Kubernetes.ServiceAccountRef
	case a.AWS != nil:
		return a.AWS.ServiceAccountRef
	}
	return nil
}

// Ambient reports whether the login uses the identity of certlet's pod.
func (a *VaultAuth) Ambient() bool { return a.AWS != nil && a.AWS.ServiceAccountRef == nil }

func (a *VaultAuth) check(path string) error {
	a.TokenSecretRef = unlessEmpty(a.TokenSecretRef)
	switch {
	case count(a.TokenSecretRef != nil, a.AppRole != nil, a.ClientCertificate != nil, a.Kubernetes != nil, a.AWS != nil) != 1:
		return fieldError(path, "give exactly one of tokenSecretRef, appRole, clientCertificate, kubernetes and aws")
	case a.AppRole != nil:
		return a.AppRole.check(child(path, "appRole"))
	case a.ClientCertificate != nil:
		return a.ClientCertificate.check(child(path, "clientCertificate"))
	case a.Kubernetes != nil:
		return a.Kubernetes.check(child(path, "kubernetes"))
	case a.AWS != nil:
		return a.AWS.check(child(path, "aws"))
	}
	return a.TokenSecretRef.check(child(path, "tokenSecretRef"), "token")
}

func (a *VaultAppRole) check(path string) error {
	if err := authMount(child(path, "path"), &a.Path, "approle"); err != nil {
		return err
	}
	if err := required(child(path, "roleId"), a.RoleID); err != nil {
		return err
	}
	return a.SecretRef.check(child(path, "secretRef"), "")
}

func (c *VaultClientCertificate) check(path string) error {
	if err := authMount(child(path, "mountPath"), &c.MountPath, "cert"); err != nil {
		return err
	}
	if c.SecretName == "" {
		return nil
	}
	return objectName(child(path, "secretName"), c.SecretName)
}

func (k *VaultKubernetes) check(path string) error {
	k.SecretRef = unlessEmpty(k.SecretRef)
	if count(k.SecretRef != nil, k.ServiceAccountRef != nil) != 1 {
		return fieldError(path, "give exactly one of serviceAccountRef and secretRef")
	}
	if err := authMount(child(path, "mountPath"), &k.MountPath, "kubernetes"); err != nil {
		return err
	}
	if err := required(child(path, "role"), k.Role); err != nil {
		return err
	}

	if k.SecretRef != nil {
		return k.SecretRef.check(child(path, "secretRef"), "token")
	}
	return k.ServiceAccountRef.check(child(path, "serviceAccountRef"))
}

func (r *VaultTokenRequest) check(path string) error {
	if err := checkAudiences(child(path, "audiences"), r.Audiences); err != nil {
		return err
	}
	return objectName(child(path, "name"), r.Name)
}

// authMount checks the path at which an auth method is mounted, and reduces it to the mount's name.
// cert-manager writes the path as "name" for some methods, and as "/v1/auth/name" for others.
func authMount(path string, value *string, defaultName string) error {
	if err := vaultPath(path, value); err != nil {
		return err
	}
	*value = cmp.Or(strings.TrimPrefix(*value, "v1/auth/"), defaultName)
	return nil
}
