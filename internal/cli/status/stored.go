package status

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/storage"
)

// Stored is what an Entry of the kind Secret or ConfigMap says of its one certificate. Its JSON is public.
type Stored struct {
	Key         string `json:"key"`
	Subject     string `json:"subject"`
	Fingerprint string `json:"fingerprint"`
	// WrittenBy is an object of certlet's, if one wrote the key. Orphaned means that it does so no longer.
	WrittenBy string `json:"writtenBy,omitempty"`
	Orphaned  bool   `json:"orphaned,omitempty"`
}

// Stored returns an entry for each certificate that no object keeps current, soonest expiry first. One is
// Ready unless it expires within this time. Along with an error, it returns those that it could find.
func (s *Survey) Stored(ctx context.Context, within time.Duration) (entries []Entry, notes []string, err error) {
	var all []storage.Found
	add := func(kind, name string, inventory storage.Inventory) {
		all = append(all, inventory.Found...)
		for _, key := range inventory.Damaged {
			notes = append(notes, fmt.Sprintf("a certificate in %s of %s %s is cut short or damaged, so its expiry is not known", key, kind, name))
		}
	}
	lookup := func(id objects.ID) *objects.Object { return s.all[id] }
	err = cmp.Or(
		s.EachSecret(ctx, "", func(secret *corev1.Secret) { add("Secret", secret.Name, storage.InventoryOfSecret(secret, lookup)) }),
		s.EachConfigMap(ctx, "!"+names.KindLabel, func(cm *corev1.ConfigMap) {
			add("ConfigMap", cm.Name, storage.InventoryOfConfigMap(cm, lookup))
		}))
	if err != nil {
		err = fmt.Errorf("not every certificate was checked: %w", err)
	}
	slices.SortFunc(all, storage.SoonestFirst)
	for _, found := range all {
		entries = append(entries, storedEntry(found, s.now, within))
	}
	return entries, notes, err
}

func storedEntry(found storage.Found, now time.Time, within time.Duration) Entry {
	e := Entry{Kind: found.Kind, Name: found.Name, NotAfter: found.NotAfter,
		Stored: &Stored{Key: found.Key, Subject: found.Subject, Fingerprint: found.Fingerprint, Orphaned: found.Orphaned}}
	remedy := "certlet does not renew it, so replace or remove it"
	if found.Writer != (objects.ID{}) {
		e.Stored.WrittenBy, remedy = found.Writer.String(), "replace or remove it in the sources of "+found.Writer.String()
	}
	if found.Orphaned {
		remedy = fmt.Sprintf("%s no longer keeps it current, so restore that, or delete the %s", found.Writer, found.Kind)
	}
	what, when := fmt.Sprintf("%q in %s", found.Subject, found.Key), dates.Format(found.NotAfter)
	switch {
	case now.After(found.NotAfter):
		e.Reason, e.Message = "Expired", fmt.Sprintf("%s expired at %s; %s", what, when, remedy)
	case found.NotAfter.Sub(now) < within:
		e.Reason, e.Message = "ExpiringSoon", fmt.Sprintf("%s expires at %s; %s", what, when, remedy)
	default:
		e.Ready, e.Reason, e.Message = true, "Valid", fmt.Sprintf("%s is valid until %s", what, when)
	}
	return e
}

// CheckExpiry returns an object's entry, no longer Ready if it expires within this time and is not on course to be renewed.
// As for the alert, that is once two thirds of the time from renewal to expiry are gone.
func (s *Survey) CheckExpiry(e Entry, within time.Duration) Entry {
	left := e.NotAfter.Sub(s.now)
	if e.Ready && !e.NotAfter.IsZero() && left < within && (e.RenewalTime.IsZero() || left < e.NotAfter.Sub(e.RenewalTime)/3) {
		e.Ready, e.Reason = false, "ExpiringSoon"
		e.Message = fmt.Sprintf("it expires at %s, and is not being renewed: %s", dates.Format(e.NotAfter), e.Message)
	}
	return e
}

// WriteStoredTable writes one row for each entry of Survey.Stored.
func WriteStoredTable(w io.Writer, entries []Entry, now time.Time) error {
	rows := []string{"KIND\tNAME\tKEY\tEXPIRES IN\tSTATE\tWRITTEN BY\tSUBJECT\n"}
	for _, e := range entries {
		writer := cmp.Or(diag.Plain(e.Stored.WrittenBy), "-")
		if e.Stored.Orphaned {
			writer += " (orphaned)"
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s\t%s\n", e.Kind, e.Name, e.Stored.Key, until(e.NotAfter, now), e.Reason,
			writer, cmp.Or(diag.Plain(e.Stored.Subject), "-")))
	}
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	_, err := io.WriteString(table, strings.Join(rows, ""))
	return cmp.Or(err, table.Flush())
}
