package storage

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
)

// StateName is the name of the Secret with what certlet remembers about an Issuer.
func StateName(issuer string) string { return records.IssuerState.Name(issuer) }

// ReadState returns the state in secret. It returns the zero value if the Secret is nil or damaged.
func ReadState[T any](secret *corev1.Secret) T {
	var state, empty T
	if secret == nil || json.Unmarshal(secret.Data[names.StateKey], &state) != nil {
		return empty
	}
	return state
}

// SaveState writes an Issuer's state over current, which may be nil. It removes the annotation certlet.io/request.
func SaveState[T any](ctx context.Context, secrets *Secrets, current *corev1.Secret, issuer objects.ID, state T) error {
	text, err := json.Marshal(state)
	if err != nil {
		return err
	}
	next := SecretWith(current, StateName(issuer.Name), issuer, Data{names.StateKey: text})
	delete(next.Annotations, names.RequestAnnotation)
	_, err = secrets.Save(ctx, issuer, current, next)
	return err
}
