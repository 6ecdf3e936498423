package issuer

import (
	"context"
	"crypto/x509"
	"maps"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/daemon/quota"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/pkg/controllers"
)

// A tenant is a namespace that asks through the signer. These limits on each keep it from using up what all share at a CA.
const (
	maxPendingOrders = 10
	// countedFor keeps orders that fail, or that the tenant has given up, from blocking its others for long.
	countedFor       = time.Hour
	newOrderBurst    = 50
	newOrderInterval = 30 * time.Minute
)

// Reasons of the Problems with which the Gate refuses callers.
const (
	TooManyOrders = "TooManyOrders"
	InvalidCSR    = "InvalidCSR"
)

// PodKind is that of the Requester of a pod's identity.
const PodKind objects.Kind = "Pod"

// TenantObject stands for a Certificate of a tenant. No object of this namespace can have its name.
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

// Narrowed is the error for a CSR that is true to a request, of which a policy allows less.
type Narrowed struct{ Allowed *pki.Request }

func (Narrowed) Error() string {
	return "a policy allows less than the CSR asks for; make one for that"
}

// IssueFor is Issue for a caller that keeps its key. The CSR has passed pki.ParseCSR.
func (g *Gate) IssueFor(ctx context.Context, from *Named, request Request, csr *x509.CertificateRequest) (Response, error) {
	asked, form := *request.Template, from.Spec.CSRForm()
	asked.Key, asked.Holder = pki.TypeOf(csr.PublicKey), TenantOf(request.Requester.ID.Name)
	allowed, err := g.admit(ctx, from, request.Requester, &asked)
	switch {
	case err != nil:
		return Response{}, err
	case allowed.Implies(csr, form):
	case asked.Implies(csr, form):
		return Response{}, Narrowed{allowed}
	default:
		return Response{}, controllers.Problemf(InvalidCSR, "the CSR has extensions or a subject of its own; leave those to the request")
	}
	request.Template, request.PublicKey = allowed, csr.PublicKey
	request.CSR = func(*pki.Request, pki.CSRForm) ([]byte, error) { return csr.Raw, nil }
	return g.sign(ctx, from, request, nil)
}

// TenantOrders returns the tenant of an order's Secret, or nothing. It suits an index.
func TenantOrders(secret *corev1.Secret) []string {
	if order := ReadOrder(secret); order != nil && TenantOf(order.Certificate) != "" {
		return []string{TenantOf(order.Certificate)}
	}
	return nil
}

// orderLimits holds tenants to the limits above.
type orderLimits struct {
	of  func(ctx context.Context, tenant string) []*corev1.Secret
	new *quota.Rates

	mu sync.Mutex
	// unseen holds the orders that were allowed a moment ago, and that the cache may not show yet.
	unseen map[string]unseenOrder
}

type unseenOrder struct {
	tenant string
	until  time.Time
}

const cacheLag = 10 * time.Second

func newOrderLimits(env controllers.Env) *orderLimits {
	return &orderLimits{
		of:  env.Informers.Secrets().Own().Index(names.Prefix+"tenantOrders", TenantOrders),
		new: quota.NewRates(newOrderInterval, newOrderBurst), unseen: map[string]unseenOrder{},
	}
}

// OrderedAt is when a tenant's order began, or the zero time if that is not known.
func OrderedAt(order *corev1.Secret) time.Time {
	began, _ := time.Parse(time.RFC3339, order.Annotations[names.OrderedAtAnnotation])
	return began
}

// begin counts the order with this name, or returns why a tenant may not begin it.
func (l *orderLimits) begin(ctx context.Context, tenant, name string, now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.unseen, func(_ string, order unseenOrder) bool { return now.After(order.until) })
	others := sets.New[string]()
	for other, order := range l.unseen {
		if order.tenant == tenant {
			others.Insert(other)
		}
	}
	for _, order := range l.of(ctx, tenant) {
		if others.Delete(order.Name); len(ReadOrder(order).Chain) == 0 && now.Sub(OrderedAt(order)) < countedFor {
			others.Insert(order.Name)
		}
	}
	if others.Delete(name); len(others) >= maxPendingOrders {
		return controllers.Problemf(TooManyOrders, "namespace %s has %d orders pending, which is the limit; this one begins when one has ended",
			tenant, maxPendingOrders)
	}
	if !l.new.Take(tenant) {
		return controllers.Problemf(TooManyOrders, "namespace %s may begin %d orders, and then one in %s; this one waits for its turn",
			tenant, newOrderBurst, newOrderInterval)
	}
	l.unseen[name] = unseenOrder{tenant, now.Add(cacheLag)}
	return nil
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
