package acme

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/informers"
)

// Challenge is stored in the Secret certlet-challenge.<hash>. The orders controller writes the first four fields. The
// challenges controller writes the rest, and deletes the Secret once no Order lists it. A Challenge holds all that is
// needed to clean up, even after its Issuer has been deleted.
type Challenge struct {
	Name   string      `json:"name"`
	Token  string      `json:"token"`
	Answer string      `json:"answer"`
	Solver spec.Solver `json:"solver"`

	// Begun is stored before anything is presented. For DNS-01, so are FQDN and Zone, which locate the TXT record.
	Begun time.Time `json:"begun,omitzero"`
	FQDN  string    `json:"fqdn,omitempty"`
	Zone  string    `json:"zone,omitempty"`
	// Presented is when the answer was last presented.
	Presented time.Time `json:"presented,omitzero"`
	// Seen is when the self-check began to pass.
	Seen time.Time `json:"seen,omitzero"`
	// Unseen is why the self-check has not passed yet.
	Unseen string `json:"unseen,omitempty"`
	// Ready means that the CA may be asked to validate.
	Ready   bool            `json:"ready,omitempty"`
	Backoff storage.Backoff `json:"backoff,omitzero"`
}

// Domain is the name without a wildcard.
func (c *Challenge) Domain() string { return strings.TrimPrefix(c.Name, "*.") }

// Named is a source of the names of the records that begin with prefix.
func Named(secrets *informers.Cache[*corev1.Secret], prefix records.Prefix) informers.Source {
	return secrets.Keys(func(secret *corev1.Secret) []string {
		if prefix.Matches(secret.Name) {
			return []string{secret.Name}
		}
		return nil
	})
}

// ReadChallenge returns nil unless secret, which may be nil, is a Challenge.
func ReadChallenge(secret *corev1.Secret) *Challenge {
	if secret == nil || !records.Challenge.Matches(secret.Name) {
		return nil
	}
	var challenge Challenge
	if err := json.Unmarshal(secret.Data[names.StateKey], &challenge); err != nil {
		return nil
	}
	hasOneSolver := (challenge.Solver.HTTP01 == nil) != (challenge.Solver.DNS01 == nil)
	if !hasOneSolver {
		return nil
	}
	return &challenge
}

// Secret returns a copy of current, or a new Secret if that is nil, that holds the record.
func Secret[T storage.Order | Challenge](current *corev1.Secret, name string, record *T) *corev1.Secret {
	next := current.DeepCopy()
	if next == nil {
		next = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	if next.Data == nil {
		next.Data = map[string][]byte{}
	}
	next.Data[names.StateKey] = encode(record)
	return next
}

// Save writes a record to its Secret if it has changed, and returns the Secret as it now is.
func Save[T storage.Order | Challenge](
	ctx context.Context, secrets *storage.Secrets, current *corev1.Secret, record *T,
) (*corev1.Secret, error) {
	next := Secret(current, current.Name, record)
	if bytes.Equal(next.Data[names.StateKey], current.Data[names.StateKey]) {
		return current, nil
	}
	saved, err := secrets.Put(ctx, next)
	if err != nil {
		return current, err
	}
	return saved, nil
}

func encode[T any](value T) []byte {
	text, err := json.Marshal(value)
	utilruntime.Must(err) // The records hold nothing that JSON cannot.
	return text
}

// Hash identifies a request or a solver.
func Hash[T storage.OrderRequest | spec.Solver](value T) string { return names.Hash(encode(value)) }
