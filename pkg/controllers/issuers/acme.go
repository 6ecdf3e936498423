package issuers

import (
	"context"
	"crypto"
	"fmt"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/authority"
	"github.com/certlet/certlet/internal/issuer/acme"
	"github.com/certlet/certlet/internal/issuer/acme/protocol"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// accountKeyType is the only one that cert-manager reads, so that one can go back to it.
var accountKeyType = pki.KeyType{Algorithm: pki.RSA, Size: 2048}

// syncACME registers the account. It asks the CA nothing while the stored registration fits.
func (c *controller) syncACME(ctx context.Context, issuer *objects.Object, report *objects.Report) error {
	record, err := c.secrets.Get(ctx, authority.StateName(issuer.ID.Name))
	if err != nil {
		return err
	}
	config, state := issuer.Issuer.ACME, authority.ReadState(record)
	if storage.Requested(record) != "" {
		// The orders controller has found that the CA no longer knows the account.
		state.Account = nil
	}
	key, err := c.accountKey(ctx, issuer, report)
	switch {
	case controllers.AsProblem(err) != nil:
		state.Backoff = state.Backoff.After(err, "", c.clock.Now(), issuer.SpecHash)
	case err != nil:
		return err
	case state.Account.Is(config.Server, protocol.KeyID(key)) && state.Account.Email == config.Email:
		state.Backoff = acme.Backoff{}
	default:
		c.register(ctx, issuer, key, &state)
	}
	next, err := state.Secret(record, issuer.ID)
	if err != nil {
		return err
	}
	if _, err := storage.Save(ctx, c.secrets, record, next); err != nil {
		return err
	}

	if key == nil || !state.Account.Is(config.Server, protocol.KeyID(key)) {
		return state.Backoff.Err()
	}
	report.Ready("Ready", "has the ACME account "+state.Account.URL)
	if problem := controllers.AsProblem(state.Backoff.Err()); problem != nil {
		report.Degraded(problem.Reason, "the account's email address was not changed: "+problem.Message)
	}
	return nil
}

// register sets the state's account, or else its back-off.
func (c *controller) register(ctx context.Context, issuer *objects.Object, key crypto.Signer, state *authority.State) {
	config := issuer.Issuer.ACME
	tried := issuer.SpecHash + protocol.KeyID(key)
	if binding := config.ExternalAccountBinding; binding != nil {
		tried += c.secrets.Version(ctx, binding.KeySecretRef.Name)
	}
	if state.Server != config.Server {
		state.Server, state.Backoff = config.Server, acme.Backoff{}
	}
	if state.Backoff.Holds(ctx, c.clock.Now(), tried) {
		return
	}
	var account *protocol.Account
	session, err := c.servers.Open(ctx, config, key, "")
	if err == nil {
		defer session.Close()
		account, err = session.Register(ctx, config, func() ([]byte, error) {
			return storage.ReadCredential(ctx, c.secrets, config.ExternalAccountBinding.KeySecretRef, config.Host())
		})
	}
	if err != nil {
		err = fmt.Errorf("registering with %s: %w", config.Server, err)
		state.Backoff = state.Backoff.After(err, "RegistrationFailed", c.clock.Now(), tried)
		return
	}
	state.Account, state.Backoff = account, acme.Backoff{}
}

// accountKey returns the stored key, after making one if there is none.
func (c *controller) accountKey(ctx context.Context, issuer *objects.Object, report *objects.Report) (crypto.Signer, error) {
	ref := issuer.Issuer.ACME.PrivateKeySecretRef
	if key, err := c.directory.AccountKey(ctx, ref); key != nil || err != nil {
		return key, err
	}
	if issuer.Issuer.ACME.DisableAccountKeyGeneration {
		return nil, controllers.Problemf("AccountKeyNotFound",
			"there is no Secret %s with a key %s, and disableAccountKeyGeneration is set; create it", ref.Name, ref.Key)
	}
	key, err := accountKeyType.Generate()
	if err != nil {
		return nil, err
	}
	text, err := pki.EncodeKey(key, false)
	if err != nil {
		return nil, err
	}
	current, err := c.secrets.Get(ctx, ref.Name)
	if err != nil {
		return nil, err
	}
	if current != nil && len(current.Data[ref.Key]) > 0 {
		// Another Issuer was quicker.
		return c.directory.AccountKey(ctx, ref)
	}
	if err := (storage.Claim{Owner: issuer.ID, Keys: []string{ref.Key}}).CheckSecret(current); err != nil {
		return nil, err
	}
	// Keys that the Issuer made earlier stay, since each is an account.
	data := storage.Data{ref.Key: text}
	if current != nil {
		for _, earlier := range storage.OwnedKeys(current, issuer.ID) {
			if earlier != ref.Key {
				data[earlier] = current.Data[earlier]
			}
		}
	}
	if _, err := c.secrets.Put(ctx, storage.SecretWith(current, ref.Name, issuer.ID, data)); err != nil {
		return nil, err
	}
	report.Did(ctx, "AccountKeyCreated", "made an ACME account key in Secret "+ref.Name)
	return key, nil
}
