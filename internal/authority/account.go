package authority

import (
	"context"
	"crypto"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/issuer/acme/protocol"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/pkg/controllers"
)

// Account is a registered ACME account, with its key.
type Account struct {
	*protocol.Account
	Key crypto.Signer
}

// accountKeys maps each key of a Secret that is not empty to what it holds.
type accountKeys map[string]struct {
	key crypto.Signer
	err error
}

// AccountKey returns the key that ref names, or nil if nothing is there.
func (d *Directory) AccountKey(ctx context.Context, ref spec.KeyRef) (crypto.Signer, error) {
	keys, err := parseOnce(ctx, d, ref.Name, func(secret *corev1.Secret) accountKeys {
		keys := accountKeys{}
		if secret != nil {
			for name, text := range secret.Data {
				if entry := keys[name]; len(text) > 0 {
					entry.key, entry.err = pki.ParseKey(text)
					keys[name] = entry
				}
			}
		}
		return keys
	})
	switch entry := keys[ref.Key]; {
	case err != nil:
		return nil, err
	case entry.err != nil:
		return nil, controllers.Problemf("InvalidAccountKey",
			"%s in Secret %s %v; put the account's key there, or name another Secret", ref.Key, ref.Name, entry.err)
	case entry.key != nil && pki.TypeOf(entry.key.Public()).Algorithm == pki.Ed25519:
		return nil, controllers.Problemf("InvalidAccountKey",
			"%s in Secret %s is an Ed25519 key; an ACME account needs RSA or ECDSA", ref.Key, ref.Name)
	default:
		return entry.key, nil
	}
}

// account returns an acme Issuer's, or why it has none.
func (d *Directory) account(ctx context.Context, name string, config *spec.ACME) (*Account, error) {
	state, err := parseOnce(ctx, d, StateName(name), ReadState)
	if err != nil {
		return nil, err
	}
	key, err := d.AccountKey(ctx, config.PrivateKeySecretRef)
	switch {
	case err != nil:
		return nil, notReady(name, err)
	case key != nil && state.Account.Is(config.Server, protocol.KeyID(key)):
		return &Account{state.Account, key}, nil
	case state.Backoff.Problem != nil:
		return nil, notReady(name, state.Backoff.Err())
	}
	return nil, awaitIssuers(name)
}
