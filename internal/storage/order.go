package storage

import (
	"encoding/json"
	"net"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/pki"
)

// Order is a request for a certificate that takes more than one sync. Its Secret also holds the private key, unless the
// order is a tenant's. The gate writes the first three fields and the key, and deletes the Secret when the order has
// ended. For an ACME CA, the orders controller writes the rest.
type Order struct {
	Owner   OrderOwner   `json:"certificate"`
	Request OrderRequest `json:"request"`
	CSR     []byte       `json:"csr,omitempty"`
	// PublicKey, in DER, takes the place of the CSR in the order of a remote Issuer. The signer keeps the rest of that order.
	PublicKey []byte `json:"key,omitempty"`

	// Account is the URL of the ACME account that has begun to place the order, and URL is that of the order itself.
	Account string `json:"account,omitempty"`
	URL     string `json:"url,omitempty"`
	// Follows is the URL of another Certificate's order for the same names, which must end first.
	Follows string `json:"follows,omitempty"`
	// Challenges are the names of the Secrets whose challenges must stay presented. Config is a hash of the Issuer's
	// settings by which they were chosen, and Expires is when they stop being of use.
	Challenges []string  `json:"challenges,omitempty"`
	Config     string    `json:"config,omitempty"`
	Expires    time.Time `json:"expires,omitzero"`
	// Queued is how many names get their challenges only after these have been validated.
	Queued int `json:"queued,omitempty"`
	// Accepted is when the CA was left to go on by itself.
	Accepted time.Time `json:"accepted,omitzero"`
	Backoff  Backoff   `json:"backoff,omitzero"`
	// Chain is the result.
	Chain []pki.DER `json:"chain,omitempty"`

	// Early is set if the result is not valid yet, because the clock of its CA is ahead.
	Early *EarlyCertificate `json:"early,omitempty"`
}

// EarlyCertificate is a new certificate that waits to become valid, while the old one stays in use. Order.Chain holds it.
type EarlyCertificate struct {
	// For is a hash of the specs for which it was signed.
	For    string    `json:"for"`
	Roots  []pki.DER `json:"roots,omitempty"`
	Signer Signer    `json:"signer,omitempty"`
}

// OrderRequest is what an order is for. When it changes, another order begins. A remote Issuer sets only Issuer.
type OrderRequest struct {
	Issuer      string            `json:"issuer"`
	Server      string            `json:"server,omitempty"`
	Profile     string            `json:"profile,omitempty"`
	DNSNames    []string          `json:"dnsNames,omitempty"`
	IPAddresses []net.IP          `json:"ipAddresses,omitempty"`
	Subject     string            `json:"subject,omitempty"`
	Lifetime    time.Duration     `json:"lifetime,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	// Solver is how the Certificate's Ingress or Gateway wants HTTP-01 challenges to be routed.
	Solver spec.SolverOverride `json:"solver,omitzero"`
	// Replaces identifies the certificate that is being renewed, in the form of RFC 9773.
	Replaces string `json:"replaces,omitempty"`
}

// OrderOwner is the Certificate that an order is for. It has at most one order at a time.
type OrderOwner struct {
	// Tenant is the Certificate's namespace, or empty if that is this one.
	Tenant      string
	Certificate string
}

// OwnCertificate returns the OrderOwner for a Certificate of this namespace.
func OwnCertificate(name string) OrderOwner { return OrderOwner{Certificate: name} }

// String returns the form in which the owner is stored: the Certificate's name, after "tenant/" if it is a tenant's.
func (o OrderOwner) String() string {
	if o.Tenant == "" {
		return o.Certificate
	}
	return o.Tenant + "/" + o.Certificate
}

// MarshalText implements encoding.TextMarshaler.
func (o OrderOwner) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (o *OrderOwner) UnmarshalText(text []byte) error {
	if tenant, certificate, found := strings.Cut(string(text), "/"); found {
		*o = OrderOwner{Tenant: tenant, Certificate: certificate}
		return nil
	}
	*o = OwnCertificate(string(text))
	return nil
}

// SecretName returns the name of the Secret that holds the owner's order.
func (o OrderOwner) SecretName() string {
	if o.Tenant == "" {
		return records.Order.Name(o.Certificate)
	}
	// The hash keeps a tenant from choosing a name that one of this namespace's orders has.
	return records.Order.Name(o.Tenant + "." + names.Hash([]byte(o.String())))
}

// ReadOrder returns the order in a Secret. It returns nil if the Secret is nil, or holds none.
func ReadOrder(secret *corev1.Secret) *Order {
	if secret == nil || !records.Order.Matches(secret.Name) {
		return nil
	}
	var order Order
	if json.Unmarshal(secret.Data[names.StateKey], &order) != nil || order.Owner.SecretName() != secret.Name {
		return nil
	}
	return &order
}

// Encode returns the order as it is stored.
func (o *Order) Encode() []byte {
	text, err := json.Marshal(o)
	utilruntime.Must(err) // An order holds nothing that JSON cannot.
	return text
}
