package status

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/storage"
)

// Stored describes the certificate of an Entry whose kind is Secret or ConfigMap. Its JSON is a public interface.
type Stored struct {
	Key         string `json:"key"`
	Subject     string `json:"subject"`
	Fingerprint string `json:"fingerprint"`
	// WrittenBy is the certlet object that wrote the key, if any. Orphaned means that this object has stopped updating it.
	WrittenBy string `json:"writtenBy,omitempty"`
	Orphaned  bool   `json:"orphaned,omitempty"`
}

// Stored returns an entry for each certificate that no object keeps current, soonest expiry first. An entry is
// Ready unless its certificate expires within the given time. If there is an error, the entries found so far come with it.
func (s *Survey) Stored(ctx context.Context, within time.Duration) (entries []Entry, notes []string, err error) {
	var all []storage.Found
	add := func(kind, name string, inventory storage.Inventory) {
		all = append(all, inventory.Found...)
		for _, key := range inventory.Damaged {
			notes = append(notes, fmt.Sprintf("a certificate in %s of %s %s is cut short or damaged, so its expiry is not known", key, kind, name))
		}
	}
	lookup := func(id objects.ID) *objects.Object { return s.all[id] }

	// A user who may not list Secrets still gets the certificates in ConfigMaps.
	secretsErr := s.EachSecret(ctx, "", func(secret *corev1.Secret) {
		add("Secret", secret.Name, storage.InventoryOfSecret(secret, lookup))
	})
	configMapsErr := s.EachConfigMap(ctx, "!"+names.KindLabel, func(cm *corev1.ConfigMap) {
		add("ConfigMap", cm.Name, storage.InventoryOfConfigMap(cm, lookup))
	})

	slices.SortFunc(all, storage.SoonestFirst)
	for _, found := range all {
		entries = append(entries, storedEntry(found, s.now, within))
	}

	if err := cmp.Or(secretsErr, configMapsErr); err != nil {
		return entries, notes, fmt.Errorf("not every certificate was checked: %w", err)
	}
	return entries, notes, nil
}

func storedEntry(found storage.Found, now time.Time, within time.Duration) Entry {
	stored := &Stored{Key: found.Key, Subject: found.Subject, Fingerprint: found.Fingerprint, Orphaned: found.Orphaned}
	if found.Writer != (objects.ID{}) {
		stored.WrittenBy = found.Writer.String()
	}
	e := Entry{Kind: found.Kind, Name: found.Name, NotAfter: found.NotAfter, Stored: stored}

	what := fmt.Sprintf("%q in %s", found.Subject, found.Key)
	when := dates.Format(found.NotAfter)
	switch {
	case now.After(found.NotAfter):
		e.setNotReady("Expired", fmt.Sprintf("%s expired at %s; %s", what, when, remedy(found)))
	case found.NotAfter.Sub(now) < within:
		e.setNotReady("ExpiringSoon", fmt.Sprintf("%s expires at %s; %s", what, when, remedy(found)))
	default:
		e.setReady("Valid", fmt.Sprintf("%s is valid until %s", what, when))
	}
	return e
}

// remedy says what to do about a certificate that is expiring.
func remedy(found storage.Found) string {
	switch {
	case found.Orphaned:
		return fmt.Sprintf("%s no longer keeps it current, so restore that, or delete the %s", found.Writer, found.Kind)
	case found.Writer != (objects.ID{}):
		return "replace or remove it in the sources of " + found.Writer.String()
	}
	return "certlet does not renew it, so replace or remove it"
}

// CheckExpiry marks an object's entry as not Ready if the object expires within the given time, and is not on course to be
// renewed. As in the alerting rule, a renewal is overdue once two thirds of the time from renewal to expiry have passed.
func (s *Survey) CheckExpiry(e Entry, within time.Duration) Entry {
	if !e.Ready || e.NotAfter.IsZero() {
		return e
	}

	left := e.NotAfter.Sub(s.now)
	onCourse := !e.RenewalTime.IsZero() && left >= e.NotAfter.Sub(e.RenewalTime)/3
	if left < within && !onCourse {
		e.setNotReady("ExpiringSoon", fmt.Sprintf("it expires at %s, and is not being renewed: %s", dates.Format(e.NotAfter), e.Message))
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
	return WriteColumns(w, rows)
}
