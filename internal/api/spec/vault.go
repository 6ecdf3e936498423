package spec

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/pki"
)

// Vault gets certificates from Vault's PKI secrets engine.
type Vault struct {
	// Server is Vault's URL, such as https://vault.example.com:8200. Behind a reverse proxy it may have a path.
	Server string `json:"server"`
	// ServerName is the name to expect in Vault's TLS certificate. The default is the host in the field server.
	ServerName string `json:"serverName,omitempty"`
	// Path is the path of the secrets engine's signing endpoint, such as pki/sign/web.
	Path string `json:"path"`
	// Namespace is the namespace within Vault.
	Namespace string `json:"namespace,omitempty"`
	// CABundle is the root certificates that verify Vault's TLS certificate, as PEM or as PEM in base64.
	CABundle string `json:"caBundle,omitempty"`
	// CABundleSecretRef is a Secret with the roots that verify Vault's TLS certificate. The default key is ca.crt. Use it instead of
	// caBundle.
	CABundleSecretRef *KeyRef `json:"caBundleSecretRef,omitempty"`
	// ClientCertSecretRef is a Secret with a TLS client certificate to present to Vault. The default key is tls.crt.
	ClientCertSecretRef *KeyRef `json:"clientCertSecretRef,omitempty"`
	// ClientKeySecretRef is a Secret with the private key of the TLS client certificate. The default key is tls.key.
	ClientKeySecretRef *KeyRef `json:"clientKeySecretRef,omitempty"`
	// Auth says how certlet logs in to Vault. Set exactly one of its fields.
	Auth VaultAuth `json:"auth"`

	connection       VaultConnection
	mount, issuerRef string
}

// VaultTransit is a CA's key in Vault's transit secrets engine.
type VaultTransit struct {
	// Server is Vault's URL, such as https://vault.example.com:8200. Behind a reverse proxy it may have a path.
	Server string `json:"server"`
	// ServerName is the name to expect in Vault's TLS certificate. The default is the host in the field server.
	ServerName string `json:"serverName,omitempty"`
	// MountPath is where the secrets engine is mounted. The default is transit.
	MountPath string `json:"mountPath,omitempty"`
	// KeyName is the name of the key.
	KeyName string `json:"keyName"`
	// Namespace is the namespace within Vault.
	Namespace string `json:"namespace,omitempty"`
	// CABundle is the root certificates that verify Vault's TLS certificate, as PEM or as PEM in base64.
	CABundle string `json:"caBundle,omitempty"`
	// CABundleSecretRef is a Secret with the roots that verify Vault's TLS certificate. The default key is ca.crt. Use it instead of
	// caBundle.
	CABundleSecretRef *KeyRef `json:"caBundleSecretRef,omitempty"`
	// ClientCertSecretRef is a Secret with a TLS client certificate to present to Vault. The default key is tls.crt.
	ClientCertSecretRef *KeyRef `json:"clientCertSecretRef,omitempty"`
	// ClientKeySecretRef is a Secret with the private key of the TLS client certificate. The default key is tls.key.
	ClientKeySecretRef *KeyRef `json:"clientKeySecretRef,omitempty"`
	// Auth says how certlet logs in to Vault. Set exactly one of its fields.
	Auth VaultAuth `json:"auth"`

	connection VaultConnection
}

// VaultConnection is what Vault and VaultTransit have in common: how to reach a Vault server and log in to it.
type VaultConnection struct {
	Server, ServerName, Namespace, CABundle                    string
	CABundleSecretRef, ClientCertSecretRef, ClientKeySecretRef *KeyRef
	Auth                                                       VaultAuth

	// field is where the connection stands in the spec, such as ca.vaultTransit.
	field string
	// host is the host name in Server, in lower case and without a final dot.
	host string
	// origin is the scheme, host and port of Server.
	origin string
	// prefix is the path of Server, without a final slash.
	prefix string
	roots  []*x509.Certificate
}

// Mount is the path of the secrets engine.
func (v *Vault) Mount() string { return v.mount }

// IssuerRef is the CA within the secrets engine that Path names, or "default".
func (v *Vault) IssuerRef() string { return v.issuerRef }

var (
	// vaultName allows no character that has a special meaning in the path of a URL.
	vaultName = regexp.MustCompile(`^\w[\w.@-]*$`)
	// prefixPart matches one segment of the server's path. It allows nothing that a proxy may decode or resolve, because the request
	// could then reach a different path from the one that was allowed.
	prefixPart  = regexp.MustCompile(`^\.?[\w~@:=+-][\w~@:=+.-]*$`)
	signingPath = regexp.MustCompile(`^(.+?)(?:/issuer/([^/]+))?/(?:sign/[^/]+|sign-verbatim(?:/[^/]+)?|(?:root/)?sign-intermediate)$`)
)

func (v *Vault) check() error {
	v.connection = VaultConnection{
		Server: v.Server, ServerName: v.ServerName, Namespace: v.Namespace, CABundle: v.CABundle, Auth: v.Auth,
		CABundleSecretRef: v.CABundleSecretRef, ClientCertSecretRef: v.ClientCertSecretRef, ClientKeySecretRef: v.ClientKeySecretRef,
	}
	if err := v.connection.check("vault"); err != nil {
		return err
	}
	if err := enginePath("vault.path", &v.Path); err != nil {
		return err
	}

	parts := signingPath.FindStringSubmatch(v.Path)
	if parts == nil {
		return fieldError("vault.path", "%q is not where a PKI secrets engine signs a request; write it like pki/sign/ROLE", truncate(v.Path))
	}
	v.mount = parts[1]
	v.issuerRef = cmp.Or(parts[2], "default")
	return nil
}

func (v *VaultTransit) check(path string) error {
	if v == nil {
		return nil
	}
	v.connection = VaultConnection{
		Server: v.Server, ServerName: v.ServerName, Namespace: v.Namespace, CABundle: v.CABundle, Auth: v.Auth,
		CABundleSecretRef: v.CABundleSecretRef, ClientCertSecretRef: v.ClientCertSecretRef, ClientKeySecretRef: v.ClientKeySecretRef,
	}
	v.MountPath = cmp.Or(v.MountPath, "transit")
	if err := v.connection.check(path); err != nil {
		return err
	}
	if err := enginePath(child(path, "mountPath"), &v.MountPath); err != nil {
		return err
	}
	if err := required(child(path, "keyName"), v.KeyName); err != nil {
		return err
	}
	return shapedLike(child(path, "keyName"), v.KeyName, vaultName, "corp-ca, with no slash")
}

// vaultPath checks a path within Vault, and drops the slashes around it.
func vaultPath(path string, value *string) error {
	*value = strings.Trim(*value, "/")
	if *value == "" {
		return nil
	}
	invalid := func(name string) bool { return !vaultName.MatchString(name) }
	if len(*value) > maxShaped || slices.ContainsFunc(strings.Split(*value, "/"), invalid) {
		return fieldError(path, "%q is not a path in Vault; between slashes use letters, digits, '_', '-', '.' and '@'", truncate(*value))
	}
	return nil
}

// enginePath is like vaultPath, but for a secrets engine. The path is required, and must not lie under Vault's built-in endpoints.
func enginePath(path string, value *string) error {
	if err := vaultPath(path, value); err != nil {
		return err
	}
	if err := required(path, *value); err != nil {
		return err
	}
	first, _, _ := strings.Cut(*value, "/")
	if slices.Contains([]string{"sys", "auth", "identity", "cubbyhole"}, first) {
		return fieldError(path, "%s/ is Vault's own; name the path at which the secrets engine is mounted", first)
	}
	return nil
}

func (c *VaultConnection) checkServer(path string) error {
	server, ok := BaseURL(c.Server)
	if !ok {
		return fieldError(path, "must be a URL with no user or query, such as https://vault.example.com:8200")
	}
	c.origin = server.Scheme + "://" + server.Host
	c.host = strings.TrimSuffix(strings.ToLower(server.Hostname()), ".")

	for part := range strings.FieldsFuncSeq(server.EscapedPath(), func(r rune) bool { return r == '/' }) {
		c.prefix += "/" + part
		if !prefixPart.MatchString(part) || len(c.prefix) > maxShaped {
			return fieldError(path, "its path must be short and plain, such as /vault, with no '..' and no escapes")
		}
	}
	return nil
}

// URL returns the full URL of a path in Vault's API.
func (c *VaultConnection) URL(path string) string { return c.origin + c.prefix + "/v1/" + path }

func (c *VaultConnection) check(path string) (err error) {
	c.field = path
	if err := c.checkServer(child(path, "server")); err != nil {
		return err
	}
	if c.ServerName != "" && net.ParseIP(c.ServerName) == nil {
		if c.ServerName, err = DNSName(c.ServerName); err != nil {
			return at(child(path, "serverName"), err)
		}
	}
	if c.roots, err = caBundle(child(path, "caBundle"), c.CABundle); err != nil {
		return err
	}
	if err := vaultPath(child(path, "namespace"), &c.Namespace); err != nil {
		return err
	}
	if err := defaultedRef(child(path, "caBundleSecretRef"), &c.CABundleSecretRef, names.CAKey); err != nil {
		return err
	}
	if err := defaultedRef(child(path, "clientCertSecretRef"), &c.ClientCertSecretRef, corev1.TLSCertKey); err != nil {
		return err
	}
	if err := defaultedRef(child(path, "clientKeySecretRef"), &c.ClientKeySecretRef, corev1.TLSPrivateKeyKey); err != nil {
		return err
	}
	if err := c.Auth.check(child(path, "auth")); err != nil {
		return err
	}

	if c.CABundle != "" && c.CABundleSecretRef != nil {
		return fieldError(child(path, "caBundle"), "cannot be combined with caBundleSecretRef; remove one")
	}
	if (c.ClientCertSecretRef == nil) != (c.ClientKeySecretRef == nil) {
		return fieldError(path, "give both clientCertSecretRef and clientKeySecretRef, or neither")
	}
	return c.checkCertificateLogin(path)
}

// checkCertificateLogin checks that the connection has what auth.clientCertificate needs: TLS, and a client certificate.
func (c *VaultConnection) checkCertificateLogin(path string) error {
	login := c.Auth.ClientCertificate
	switch {
	case login == nil:
		return nil
	case c.plain():
		return fieldError(child(path, "server"), "must be an https URL for auth.clientCertificate")
	case login.SecretName == "" && c.ClientKeySecretRef == nil:
		return fieldError(child(path, "auth.clientCertificate.secretName"), "is required without clientCertSecretRef")
	case login.SecretName != "":
		// A TLS connection presents only one client certificate, so the login's certificate replaces any other.
		c.ClientCertSecretRef = &KeyRef{Name: login.SecretName, Key: corev1.TLSCertKey}
		c.ClientKeySecretRef = &KeyRef{Name: login.SecretName, Key: corev1.TLSPrivateKeyKey}
	}
	return nil
}

// defaultedRef checks a reference that may be left out, and whose key has a default.
func defaultedRef(path string, ref **KeyRef, defaultKey string) error {
	*ref = unlessEmpty(*ref)
	if *ref == nil {
		return nil
	}
	return (*ref).check(path, defaultKey)
}

func (c *VaultConnection) plain() bool {
	return !strings.HasPrefix(strings.ToLower(c.Server), "https:")
}

// Roots returns the certificates in CABundle.
func (c *VaultConnection) Roots() []*x509.Certificate { return c.roots }

// Warning describes the parts of caBundle that certlet cannot use. It returns "" if there are none.
func (c *VaultConnection) Warning() string {
	return caBundleWarning(child(c.field, "caBundle"), c.CABundle)
}

// Credentials returns the Secrets and the ServiceAccount with which certlet logs in to Vault.
func (c *VaultConnection) Credentials() (all Credentials) {
	for _, ref := range []*KeyRef{c.Auth.Secret(), c.ClientKeySecretRef} {
		if ref != nil && !slices.Contains(all.Secrets, ref.Name) {
			all.Secrets = append(all.Secrets, ref.Name)
		}
	}
	if account := c.Auth.ServiceAccount(); account != nil {
		all.ServiceAccounts = []string{account.Name}
	}
	return all
}

// SendTo returns the entries that certlet.io/send-to must list on each credential: the host, and every setting in the spec that
// could let another server pose as that host.
//
// A host is listed together with the server's path. A proxy can route each path to a different server, and Vault itself would read
// the path as part of the endpoint.
func (c *VaultConnection) SendTo() []string {
	switch {
	case isLoopback(c.host):
		// Nobody can intercept a connection to the loopback address.
		return []string{c.host + c.prefix}
	case c.plain():
		return []string{"http://" + c.host + c.prefix}
	}
	entries := slices.Compact([]string{c.host + c.prefix, cmp.Or(c.ServerName, c.host) + c.prefix})
	if ref := c.CABundleSecretRef; ref != nil {
		entries = append(entries, "ca-secret:"+ref.Name+"/"+ref.Key)
	}
	if len(c.roots) > 0 {
		digest := sha256.Sum256(pki.EncodeCertificates(pki.Canonical(c.roots)...))
		entries = append(entries, fmt.Sprintf("ca-bundle:%x", digest))
	}
	return entries
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// SendTokenTo is like SendTo, but for the ServiceAccount. The ServiceAccount must also list the audiences in the spec, because a
// token with the API server's audience would give access to the cluster.
func (c *VaultConnection) SendTokenTo() []string {
	entries := c.SendTo()
	if login := c.Auth.AWS; login != nil {
		// The token goes to AWS in exchange for temporary credentials. Vault gets a request that is signed with those credentials.
		return append(entries, SendToSTS(login.ServiceAccountRef.Audiences)...)
	}
	for _, audience := range c.Auth.ServiceAccount().Audiences {
		entries = append(entries, "audience:"+audience)
	}
	return entries
}
