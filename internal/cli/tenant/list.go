package tenant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/trust"
)

// neverSeen stands for the cells of a status.Tenant, in the row of a namespace that has not asked the signer lately.
const neverSeen = "-\tnot seen\t-\t-"

// List prints a table of the namespaces that the Issuers' policies list, and of those that have asked the signer lately.
// It returns the number of rows. An Issuer whose policy cannot be read keeps no other from being listed.
func List(ctx context.Context, n *status.Namespace, issuers []*objects.Object, out io.Writer) (count int, failed error) {
	book, err := n.Book(ctx)
	if err != nil {
		return 0, err
	}
	var rows []string
	for _, issuer := range issuers {
		more, err := rowsOf(ctx, n, book, issuer)
		failed = errors.Join(failed, err)
		rows = append(rows, more...)
	}
	if len(rows) == 0 {
		return 0, failed
	}

	slices.Sort(rows)
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	const header = "TENANT\tISSUER\t" + status.TenantColumns + "\tMAX DURATION\tALLOWED NAMES"
	if _, err := fmt.Fprintf(table, "%s\n%s\n", header, strings.Join(rows, "\n")); err != nil {
		return 0, err
	}
	return len(rows), errors.Join(failed, table.Flush())
}

func rowsOf(ctx context.Context, n *status.Namespace, book *trust.Book, issuer *objects.Object) ([]string, error) {
	found, err := credentialsIn(ctx, n, book, issuer)
	if err != nil {
		return nil, err
	}
	seen, err := n.TenantsOf(ctx, book, issuer)
	if err != nil {
		return nil, err
	}

	row := func(namespace, cells string) string {
		allowed := diag.Plain(found.allowedNames(namespace))
		return strings.Join([]string{diag.Plain(namespace), issuer.ID.Name, cells, found.maxDuration(namespace), allowed}, "\t")
	}
	var rows []string
	for _, tenant := range seen {
		rows = append(rows, row(tenant.Namespace, tenant.Cells()))
	}
	for _, namespace := range found.namespaces() {
		wasSeen := slices.ContainsFunc(seen, func(tenant status.Tenant) bool { return tenant.Namespace == namespace })
		switch {
		case wasSeen || namespace == n.Name:
		case strings.Contains(namespace, "*"):
			rows = append(rows, row(namespace, "-\t-\t-\t-"))
		default:
			rows = append(rows, row(namespace, neverSeen))
		}
	}
	return rows, nil
}

// namespaces returns the names and patterns that every policy lists.
func (all credentials) namespaces() []string {
	var listed []string
	for _, c := range all.guarded {
		for _, rule := range c.rules {
			listed = append(listed, rule.Namespaces...)
		}
	}
	slices.Sort(listed)
	return slices.DeleteFunc(slices.Compact(listed), func(namespace string) bool { return !all.lists(namespace) })
}

// allowedNames returns the patterns in a namespace's rules. A name must fit each of several policies, so those are joined by "and".
func (all credentials) allowedNames(namespace string) string {
	if !all.lists(namespace) {
		return "none"
	}
	var byPolicy []string
	for _, c := range all.guarded {
		var patterns []string
		for _, rule := range c.rulesFor(namespace) {
			patterns = slices.Concat(patterns, rule.DNSNames, rule.IPRanges, rule.URIs, rule.EmailAddresses, rule.CommonNames)
		}
		byPolicy = append(byPolicy, cmp.Or(strings.Join(patterns, ","), "none"))
	}
	return strings.Join(slices.Compact(byPolicy), " and ")
}
