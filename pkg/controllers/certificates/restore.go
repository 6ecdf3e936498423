package certificates

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/daemon/throttle"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// lossWindow is how long a Secret must be left alone before its earlier losses are forgotten.
const lossWindow = 24 * time.Hour

// restorer protects a CA's rate limit from another program that wipes a Secret each time certlet fills it.
// certlet reissues a lost certificate throttle.FreeRepairs times in a row. After that, it puts the last certificate back.
type restorer struct {
	secrets *storage.Secrets

	mu   sync.Mutex
	last map[string]lastSeen
}

// lastSeen is what the restorer remembers of one Certificate.
type lastSeen struct {
	// secret is the cache's own copy, and so costs no memory.
	secret   *corev1.Secret
	losses   int
	lastLoss time.Time
	// until stands in for a restoreRecord that could not be written, as under a full quota.
	until time.Time
	// altered holds a new certificate that was not stored, because admission altered the write.
	altered *corev1.Secret
	// request is the value of the annotation certlet.io/request when that certificate was issued.
	request string
}

// update changes what is remembered of a Certificate.
func (r *restorer) update(certificate string, change func(*lastSeen)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.last[certificate]
	change(&last)
	r.last[certificate] = last
}

func (r *restorer) recall(certificate string) lastSeen {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last[certificate]
}

// restoreUntil returns until when a lost certificate is put back instead of reissued, or the zero time. The record may be nil.
func (l lastSeen) restoreUntil(record *restoreRecord) time.Time {
	if record != nil && l.until.IsZero() {
		return record.Until
	}
	return l.until
}

// restoreRecord is the Secret certlet-backoff.<certificate>. While it exists, the Certificate is restored, not reissued.
type restoreRecord struct {
	Certificate string    `json:"certificate"`
	Until       time.Time `json:"until"`
	// The remaining fields are a copy of the Certificate's Secret.
	SecretName  string            `json:"secretName"`
	Annotations map[string]string `json:"annotations"`
	Data        map[string][]byte `json:"data"`
}

func recordName(certificate string) string { return records.Backoff.Name(certificate) }

func readRecord(secret *corev1.Secret) *restoreRecord {
	var record restoreRecord
	if secret == nil || !records.Backoff.Matches(secret.Name) || json.Unmarshal(secret.Data[names.StateKey], &record) != nil {
		return nil
	}
	return &record
}

func restoredFor(secret *corev1.Secret) []string {
	if record := readRecord(secret); record != nil {
		return []string{record.Certificate}
	}
	return nil
}

// unsaved returns the state with the certificate whose write admission altered, if that certificate is still usable.
// Trying the write again then costs no new certificate.
func (r *restorer) unsaved(ctx context.Context, certificate string, s state) *state {
	last := r.recall(certificate)
	request := s.stored.Requested()
	isNewRequest := request != "" && request != last.request
	if last.altered == nil || isNewRequest {
		return nil
	}
	next := s.ifUsable(ctx, last.altered)
	if next != nil && s.stored.Pair != nil && s.stored.Cert.Equal(next.stored.Cert) {
		return nil
	}
	return next
}

// ifUsable returns the state with a remembered Secret, or nil if that would have to be reissued.
func (s state) ifUsable(ctx context.Context, secret *corev1.Secret) *state {
	s = s.with(ctx, secret, storage.ReadTLS(secret))
	if secret.Name != s.spec.SecretName || !s.stored.Recorded || s.reissueCause().due() {
		return nil
	}
	return &s
}

// lost returns the state before a loss, if the lost certificate is still usable.
// It also reports whether to put that certificate back instead of issuing another.
func (r *restorer) lost(ctx context.Context, certificate string, s state) (before *state, restore bool) {
	last := r.recall(certificate)
	secret := last.secret
	record := readRecord(r.secrets.Own().Get(ctx, recordName(certificate)))
	if secret == nil && record != nil {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: record.SecretName, Annotations: record.Annotations}, Data: record.Data}
	}
	if secret == nil || storage.Reissues(s.stored.Requested()) {
		return nil, false
	}
	before = s.ifUsable(ctx, secret)
	return before, before != nil && s.now.Before(last.restoreUntil(record))
}

// observe remembers a Secret that is as it should be. If the Secret had been lost, it counts the loss, and begins or extends
// the time for which the certificate is put back.
func (r *restorer) observe(ctx context.Context, obj *objects.Object, s state, report *objects.Report) error {
	name := obj.ID.Name
	if cached := r.secrets.Own().Get(ctx, s.secret.Name); cached != nil && sameContent(cached, s.secret) {
		s.secret = cached
	}

	current := r.secrets.Own().Get(ctx, recordName(name))
	until := r.recall(name).restoreUntil(readRecord(current))
	restoring := s.now.Before(until)
	reachedLimit := r.count(name, s, s.lost && !restoring)
	lostAgain := s.lost && restoring
	if reachedLimit || lostAgain {
		// The time is rounded to the hour, so that the record is not rewritten at every loss.
		until = s.now.Add(lossWindow).Truncate(time.Hour).UTC()
	}
	if !s.now.Before(until) {
		return r.dropRecord(ctx, name)
	}

	controllers.WakeAt(ctx, until)
	report.Degraded(throttle.WriteConflict, fmt.Sprintf(
		"%s keeps deleting or overwriting Secret %s, so until %s certlet puts the same certificate back; make it stop. "+
			"For a new key, run certlet renew %s",
		throttle.OtherWriter(ctx, s.secret.Name, ""), s.secret.Name, dates.Format(until), name))
	return r.saveRecord(ctx, obj.ID, s, current, until)
}

// saveRecord stores a copy of the certificate, so that it can be put back after a restart. current may be nil.
func (r *restorer) saveRecord(ctx context.Context, id objects.ID, s state, current *corev1.Secret, until time.Time) error {
	data, err := s.stored.Data(false)
	if err != nil {
		return err
	}
	annotations := maps.Clone(s.secret.Annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !strings.HasPrefix(key, names.Prefix) })
	record := restoreRecord{Certificate: id.Name, Until: until, SecretName: s.secret.Name, Annotations: annotations, Data: data}
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}

	next := storage.SecretWith(current, recordName(id.Name), id, storage.Data{names.StateKey: text})
	if _, err := r.secrets.Save(ctx, id, current, next); err != nil {
		r.update(id.Name, func(last *lastSeen) { last.until = until })
		return err
	}
	r.update(id.Name, func(last *lastSeen) { last.until = time.Time{} })
	return nil
}

func sameContent(a, b *corev1.Secret) bool {
	return maps.Equal(a.Annotations, b.Annotations) && maps.EqualFunc(a.Data, b.Data, bytes.Equal)
}

// count remembers the Secret and, if it was lost, counts the loss. It reports whether this is the last loss that leads to a reissue.
func (r *restorer) count(certificate string, s state, wasLost bool) (reachedLimit bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.last[certificate]
	last.secret = s.secret
	last.altered = nil
	if wasLost {
		if s.now.Sub(last.lastLoss) > lossWindow {
			last.losses = 0
		}
		last.losses = (last.losses + 1) % throttle.FreeRepairs
		last.lastLoss = s.now
	}
	r.last[certificate] = last
	return wasLost && last.losses == 0
}

func (r *restorer) forget(ctx context.Context, certificate string) error {
	r.mu.Lock()
	delete(r.last, certificate)
	r.mu.Unlock()
	return r.dropRecord(ctx, certificate)
}

func (r *restorer) dropRecord(ctx context.Context, certificate string) error {
	if record := r.secrets.Own().Get(ctx, recordName(certificate)); record != nil {
		return r.secrets.Delete(ctx, record)
	}
	return nil
}
