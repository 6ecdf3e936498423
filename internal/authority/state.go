package authority

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/issuer/acme"
	"github.com/certlet/certlet/internal/issuer/acme/protocol"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

// State is what certlet remembers about an Issuer, in a Secret of its own.
type State struct {
	Trust   *Trust            `json:"trust,omitempty"`
	Account *protocol.Account `json:"account,omitempty"`
	// Backoff is that of registering with Server.
	Backoff acme.Backoff `json:"backoff,omitzero"`
	Server  string       `json:"server,omitempty"`
}

// StateName is the name of that Secret.
func StateName(issuer string) string { return names.Join(names.IssuerStatePrefix, issuer) }

// ReadState returns the state in secret. It is empty if that is nil or damaged.
func ReadState(secret *corev1.Secret) State {
	var state State
	if secret == nil || json.Unmarshal(secret.Data[names.StateKey], &state) != nil {
		return State{}
	}
	if state.Trust != nil && (slices.Contains(state.Trust.Current, pki.DER{}) || slices.Contains(state.Trust.Roots(), nil)) {
		state.Trust = nil
	}
	return state
}

// Secret returns current, which may be nil, holding the state.
func (s State) Secret(current *corev1.Secret, issuer objects.ID) (*corev1.Secret, error) {
	text, err := json.Marshal(s)
	next := storage.SecretWith(current, StateName(issuer.Name), issuer, storage.Data{names.StateKey: text})
	delete(next.Annotations, names.RequestAnnotation)
	return next, err
}

func (d *Directory) trust(ctx context.Context, issuer string) (*Trust, error) {
	state, err := parseOnce(ctx, d, StateName(issuer), ReadState)
	return state.Trust, err
}
