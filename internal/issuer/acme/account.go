package acme

import (
	"context"
	"crypto"
	"encoding/json"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/acme/protocol"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// State is what an acme Issuer keeps in its Secret of state.
type State struct {
	// Trust is set if the Issuer once had the type ca. It is kept in case the user changes the type back.
	Trust   json.RawMessage   `json:"trust,omitempty"`
	Account *protocol.Account `json:"account,omitempty"`
	// Backoff is the wait after a failure to register with Server.
	Backoff storage.Backoff `json:"backoff,omitzero"`
	Server  string          `json:"server,omitempty"`
}

// Account is a registered account, with its key and its Issuer's spec.
type Account struct {
	*protocol.Account
	Key      crypto.Signer
	Config   *spec.ACME
	SpecHash string
	// Issuer is the whole spec, of which Config is a part.
	Issuer *spec.Issuer
}

// Account returns the account of the named Issuer, or why that Issuer is not ready. It returns nil for an Issuer of another type.
func (t *Type) Account(ctx context.Context, name string) (*Account, error) {
	obj, err := issuer.Lookup(ctx, t.env.Objects, name)
	if err != nil || obj.Issuer.ACME == nil {
		return nil, err
	}
	return t.account(ctx, obj)
}

func (t *Type) account(ctx context.Context, obj *objects.Object) (*Account, error) {
	name := obj.ID.Name
	config := obj.Issuer.ACME
	if err := checkTLS(config); err != nil {
		return nil, issuer.NotReady(name, err)
	}

	state, err := t.states.Get(ctx, storage.StateName(name))
	if err != nil {
		return nil, err
	}
	key, err := t.storedKey(ctx, config.PrivateKeySecretRef)
	switch {
	case err != nil:
		return nil, issuer.NotReady(name, err)
	case key != nil && state.Account.Is(config.Server, protocol.KeyID(key)):
		return &Account{Account: state.Account, Key: key, Config: config, SpecHash: obj.SpecHash, Issuer: obj.Issuer}, nil
	case state.Backoff.Problem != nil:
		return nil, issuer.NotReady(name, state.Backoff.Err())
	}
	return nil, issuer.NotReconciled(name)
}

func checkTLS(config *spec.ACME) error {
	if err := config.CheckTLS(); err != nil {
		return controllers.Problemf("InsecureServer", "%v", err)
	}
	return nil
}

// accountKeys has a function for each entry of a Secret that is not empty. The function parses the entry on its first call.
type accountKeys map[string]func() (crypto.Signer, error)

func readAccountKeys(secret *corev1.Secret) (accountKeys, error) {
	keys := accountKeys{}
	for name, text := range secret.Data {
		if len(text) > 0 {
			keys[name] = sync.OnceValues(func() (crypto.Signer, error) { return pki.ParseKey(text) })
		}
	}
	return keys, nil
}

// storedKey returns the key that ref names, or nil if nothing is there.
func (t *Type) storedKey(ctx context.Context, ref spec.KeyRef) (crypto.Signer, error) {
	keys, err := t.keys.Get(ctx, ref.Name)
	parse := keys[ref.Key]
	if parse == nil {
		return nil, err
	}

	key, err := parse()
	switch {
	case err != nil:
		return nil, controllers.Problemf("InvalidAccountKey",
			"%s in Secret %s %v; put the account's key there, or name another Secret", ref.Key, ref.Name, err)
	case pki.TypeOf(key.Public()).Algorithm == pki.Ed25519:
		return nil, controllers.Problemf("InvalidAccountKey",
			"%s in Secret %s is an Ed25519 key; an ACME account needs RSA or ECDSA", ref.Key, ref.Name)
	}
	if err := pki.CheckFIPSKey(key.Public()); err != nil {
		return nil, controllers.Problemf("NotAllowedInFIPS",
			"%s in Secret %s: %v; name another Secret, in which certlet will make the key of a new account", ref.Key, ref.Name, err)
	}
	return key, nil
}
