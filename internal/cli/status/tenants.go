package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/clusterdomain"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/internal/issuer/vault"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
)

// Tenant is one remote Issuer of another namespace, as the signer last recorded it. Its JSON is a public interface.
type Tenant struct {
	Namespace string `json:"namespace"`
	// RemoteIssuer is the Issuer's name in that namespace. A tenant of an earlier release does not give it.
	RemoteIssuer string `json:"remoteIssuer,omitempty"`
	// LastSeen is a day in UTC, such as 2030-01-31.
	LastSeen string `json:"lastSeen"`
	// Listed is false if the Issuer's policy no longer has a rule for the namespace.
	Listed bool `json:"listed"`
	// Reports is false if the tenant does not say what it holds. The roots are then those that it was sent.
	Reports          bool `json:"reports"`
	HoldsCurrentRoot bool `json:"holdsCurrentRoot"`
	OldRoots         int  `json:"oldRoots"`
	// OnOldRoot counts the tenant's certificates under another root than the current. It is nil unless Reports is set.
	OnOldRoot *int `json:"certificatesOnOldRoot,omitempty"`
}

// TenantsOf returns the tenants that have asked for an Issuer's news within the last 30 days.
func (n *Namespace) TenantsOf(ctx context.Context, book *trust.Book, issuer *objects.Object) ([]Tenant, error) {
	polls := slices.DeleteFunc(n.polls(ctx, book), func(p poll) bool { return p.issuer != issuer.ID.Name })
	if len(polls) == 0 {
		return nil, nil
	}
	current, err := n.currentRoot(ctx, book, issuer)
	if err != nil {
		return nil, err
	}

	var tenants []Tenant
	for _, p := range polls {
		tenant := Tenant{
			Namespace: p.namespace, RemoteIssuer: p.From, LastSeen: p.Day().Format(time.DateOnly), Listed: p.isListed, Reports: !p.Silent,
			HoldsCurrentRoot: slices.Contains(p.Roots, current), OldRoots: len(p.Roots),
		}
		if tenant.HoldsCurrentRoot {
			tenant.OldRoots--
		}
		if tenant.Reports {
			tenant.OnOldRoot = new(p.countUnder(func(root string) bool { return current != "" && root != current }))
		}
		tenants = append(tenants, tenant)
	}
	return tenants, nil
}

// currentRoot returns the pki.ID of the root under which an Issuer signs, or "" if it has none.
func (n *Namespace) currentRoot(ctx context.Context, book *trust.Book, issuer *objects.Object) (string, error) {
	if issuer.Issuer.Vault != nil {
		secret, err := n.SecretIfReadable(ctx, storage.StateName(issuer.ID.Name))
		return cmp.Or(pki.IDs(vault.StoredRoots(secret))...), err
	}
	present, found := book.Tenures(ctx, issuer.ID.Name).Present()
	if !found || issuer.Issuer.CA == nil {
		return "", nil
	}
	return pki.ID(present.Root.Certificate), nil
}

// poll is a trust.Poll, with whose it is.
type poll struct {
	trust.Poll
	namespace, issuer string
	isListed          bool
}

// polls returns the last poll of each remote Issuer, in the order of their namespaces.
func (n *Namespace) polls(ctx context.Context, book *trust.Book) []poll {
	var all []poll
	listings := map[string]func(string) bool{}
	for _, tenant := range book.Tenants.All() {
		if listings[tenant.Issuer] == nil {
			listings[tenant.Issuer] = n.listing(ctx, book, tenant.Issuer)
		}
		isListed := listings[tenant.Issuer](tenant.Namespace)
		for _, last := range tenant.Present() {
			all = append(all, poll{Poll: last, namespace: tenant.Namespace, issuer: tenant.Issuer, isListed: isListed})
		}
	}
	slices.SortFunc(all, func(a, b poll) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.issuer, b.issuer), cmp.Compare(a.From, b.From))
	})
	return all
}

// listing returns a test of whether the recorded policies of an Issuer list a namespace. If the records cannot tell, a namespace
// counts as listed, so that no rotation passes it over.
func (n *Namespace) listing(ctx context.Context, book *trust.Book, issuer string) func(namespace string) bool {
	bound, _ := book.Bindings.Get(ctx, trust.Binding{Subject: objects.ID{Kind: objects.Issuer, Name: issuer}.String()})
	var policies []*policy.Policy
	isLifted := false
	for _, credential := range bound.Credentials {
		guard, _ := book.Guards.Get(ctx, trust.Guard{Credential: credential})
		isLifted = isLifted || policy.Lifts(guard.Policy)
		if parsed, _ := policy.Parse(credential, guard.Policy, n.PolicyScope()); parsed != nil {
			policies = append(policies, parsed)
		}
	}

	return func(namespace string) bool {
		if len(policies) == 0 {
			return !isLifted
		}
		return !slices.ContainsFunc(policies, func(p *policy.Policy) bool {
			forTenant, err := p.For(namespace)
			return err == nil && !forTenant.HasRules()
		})
	}
}

// PolicyScope is for a command that reads which namespaces a policy lists. Only the daemon knows the cluster's real domain.
func (n *Namespace) PolicyScope() policy.Scope {
	return policy.Scope{Namespace: n.Name, ClusterDomain: clusterdomain.Default}
}

// countUnder counts the tenant's certificates under some roots.
func (p poll) countUnder(isAmong func(root string) bool) (sum int) {
	for _, counted := range p.Certificates {
		if isAmong(counted.Root) {
			sum += counted.Count
		}
	}
	return sum
}

// TenantColumns are the headings of Tenant.Cells.
const TenantColumns = "REMOTE ISSUER\tLAST SEEN\tROOTS HELD\tCERTIFICATES ON AN OLD ROOT"

// Cells returns the tenant as a row of a table, without its namespace.
func (t Tenant) Cells() string {
	var roots []string
	if t.HoldsCurrentRoot {
		roots = append(roots, "current")
	}
	if t.OldRoots > 0 {
		roots = append(roots, fmt.Sprintf("%d old", t.OldRoots))
	}
	held := cmp.Or(strings.Join(roots, ", "), "none")

	onOldRoot := "unknown"
	if t.Reports {
		onOldRoot = strconv.Itoa(*t.OnOldRoot)
	} else {
		held = "unknown (was sent: " + held + ")"
	}
	seen := t.LastSeen
	if !t.Listed {
		seen += " (removed)"
	}
	return strings.Join([]string{cmp.Or(t.RemoteIssuer, "unknown"), seen, held, onOldRoot}, "\t")
}

// describeTenants returns a table for an Issuer's page, or "" if there are no tenants.
func describeTenants(tenants []Tenant) string {
	if len(tenants) == 0 {
		return ""
	}
	rows := []string{"  TENANT\t" + TenantColumns + "\n"}
	for _, tenant := range tenants {
		rows = append(rows, "  "+tenant.Namespace+"\t"+tenant.Cells()+"\n")
	}
	var table strings.Builder
	_ = WriteColumns(&table, rows) // A Builder takes every write.
	return table.String()
}
