package status

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/certlet/certlet/internal/diag"
)

// WriteTable writes one row for each entry.
func WriteTable(w io.Writer, entries []Entry, now time.Time) error {
	rows := []string{tableHeader + "\n"}
	for _, e := range entries {
		rows = append(rows, e.cells(now)+"\n")
	}
	return WriteColumns(w, rows)
}

// WriteWideTable is WriteTable with more columns.
func WriteWideTable(w io.Writer, entries []Entry, now time.Time) error {
	rows := []string{tableHeader + "\tTARGET\tNAMES\tMESSAGE\n"}
	for _, e := range entries {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\n", e.cells(now), cmp.Or(e.Target, "-"), e.firstNames(), diag.Plain(e.Message)))
	}
	return WriteColumns(w, rows)
}

const tableHeader = "KIND\tNAME\tREADY\tEXPIRES IN\tRENEWS IN\tISSUER\tREASON"

// cells returns what goes below tableHeader.
func (e Entry) cells(now time.Time) string {
	issuers := cmp.Or(strings.Join(slices.Compact(e.Issuers), ","), "-")
	return fmt.Sprintf("%s\t%s\t%t\t%s\t%s\t%s\t%s",
		e.Kind, e.Name, e.Ready, until(e.NotAfter, now), until(e.RenewalTime, now), issuers, diag.Plain(e.Reason))
}

// firstNames returns as many of the certificate's names as suit a cell.
func (e Entry) firstNames() string {
	const shown = 2
	if e.Certificate == nil || len(e.Certificate.Names) == 0 {
		return "-"
	}
	all := e.Certificate.Names
	if len(all) <= shown {
		return diag.Plain(strings.Join(all, ","))
	}
	return diag.Plain(fmt.Sprintf("%s + %d more", strings.Join(all[:shown], ","), len(all)-shown))
}

// WriteColumns aligns rows whose cells are separated by tabs.
func WriteColumns(w io.Writer, rows []string) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	if _, err := io.WriteString(table, strings.Join(rows, "")); err != nil {
		return err
	}
	return table.Flush()
}

func until(t, now time.Time) string {
	switch {
	case t.IsZero():
		return "-"
	case t.Before(now):
		return duration.HumanDuration(now.Sub(t)) + " ago"
	}
	return duration.HumanDuration(t.Sub(now))
}
