package issuer

import (
	"context"
	"crypto/x509"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/pkg/controllers"
)

// Reasons of the Problems with which the Gate refuses callers.
const (
	TooManyOrders = "TooManyOrders"
	InvalidCSR    = "InvalidCSR"
)

// PodKind is that of the Requester of a pod's identity.
const PodKind objects.Kind = "Pod"

// TenantObject stands for a Certificate of a tenant, which is a namespace that asks through the signer.
// No object of this namespace can have its name.
func TenantObject(tenant, name string, wanted *spec.Certificate) *objects.Object {
	return &objects.Object{
		ObjectMeta: metav1.ObjectMeta{Namespace: tenant}, Certificate: wanted,
		ID: objects.ID{Kind: objects.Certificate, Name: tenant + "/" + name},
	}
}

// TenantOf returns the tenant in the name of a Certificate, or "" if that is this namespace's own.
func TenantOf(certificate string) string {
	if tenant, _, found := strings.Cut(certificate, "/"); found {
		return tenant
	}
	return ""
}

// CheckListed returns a Problem unless a policy on the Issuer's credentials has a rule for a tenant.
func (g *Gate) CheckListed(ctx context.Context, issuer *spec.Issuer, tenant string) error {
	_, err := g.policies.For(ctx, issuer, tenant)
	return err
}

// CheckHolder returns a Problem unless cert is a tenant's own.
func (g *Gate) CheckHolder(ctx context.Context, issuer *spec.Issuer, tenant string, cert *x509.Certificate) error {
	policies, err := g.policies.For(ctx, issuer, tenant)
	if err == nil && !policy.Holds(policies, issuer, tenant, cert) {
		err = controllers.Problemf(CannotRevoke, "the certificate is not one of namespace %s; ask whoever runs the signer to revoke it", tenant)
	}
	return err
}
