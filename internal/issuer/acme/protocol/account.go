package protocol

import (
	"context"
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	acmez "github.com/mholt/acmez/v3/acme"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/pkg/controllers"
)

// Account is what is remembered of a registration.
type Account struct {
	Server string `json:"server"`
	// KeyID is a hash of the public key.
	KeyID string `json:"keyID"`
	Email string `json:"email,omitempty"`
	URL   string `json:"url"`
	// Orders is the URL of its list of orders, if the CA has one.
	Orders string `json:"orders,omitempty"`
}

// KeyID returns the Account's KeyID for a key.
func KeyID(key crypto.Signer) string {
	// Every key that pki reads can be marshalled.
	public, _ := x509.MarshalPKIXPublicKey(key.Public())
	return names.Hash(public)
}

// Is reports whether a, which may be nil, is the account of this key at this server.
func (a *Account) Is(server, keyID string) bool {
	return a != nil && a.Server == server && a.KeyID == keyID
}

// Register finds or makes the key's account, and brings its address up to date.
// It asks for the key of the external account binding only if there is no account yet, because many bindings work only once.
func (s *Session) Register(ctx context.Context, config *spec.ACME, bindingKey func() ([]byte, error)) (*Account, error) {
	var contact []string
	if config.Email != "" {
		contact = []string{"mailto:" + config.Email}
	}

	found, err := s.findAccount(ctx, contact)
	// Some CAs, such as HARICA, do not even look for an account without a binding.
	needsBinding := errors.Is(err, errNoBinding) && config.ExternalAccountBinding != nil
	switch {
	case errors.Is(err, ErrNoAccount) || needsBinding:
		found, err = s.create(ctx, config.ExternalAccountBinding, contact, bindingKey)
	case err == nil && contact != nil && !slices.Equal(found.Contact, contact):
		s.accountURL = found.Location
		err = s.post(ctx, found.Location, accountRequest{Contact: contact}).err
	}
	if err != nil {
		return nil, err
	}

	if found.Status != Valid {
		return nil, controllers.Problemf("AccountInvalid",
			"the CA says that the account is %q; name another Secret in privateKeySecretRef", found.Status)
	}
	return &Account{Server: config.Server, KeyID: KeyID(s.key), Email: config.Email, URL: found.Location, Orders: found.Orders}, nil
}

// findAccount may ask twice, because ZeroSSL refuses a look-up without a contact, and step-ca refuses one with a contact.
func (s *Session) findAccount(ctx context.Context, contact []string) (acmez.Account, error) {
	found, err := s.postAccount(ctx, accountRequest{OnlyReturnExisting: true})
	if !Refused(err) || errors.Is(err, ErrNoAccount) || contact == nil {
		return found, err
	}

	found, secondErr := s.postAccount(ctx, accountRequest{OnlyReturnExisting: true, Contact: contact})
	if errors.Is(secondErr, errMalformed) {
		// The CA objects to the contact, so its first answer is the one that explains the refusal.
		return found, err
	}
	return found, secondErr
}

func (s *Session) postAccount(ctx context.Context, request accountRequest) (account acmez.Account, err error) {
	answer := s.post(ctx, s.directory.NewAccount, request)
	if err := answer.decode(&account); err != nil {
		return account, err
	}
	account.Location, err = answer.location()
	return account, err
}

// toBase64URL converts from standard base64, because CAs hand out keys in both alphabets.
var toBase64URL = strings.NewReplacer("+", "-", "/", "_", "=", "")

func (s *Session) create(
	ctx context.Context, binding *spec.ExternalAccountBinding, contact []string, bindingKey func() ([]byte, error),
) (account acmez.Account, err error) {
	request := accountRequest{Contact: contact, TermsOfServiceAgreed: true}
	if binding != nil {
		text, err := bindingKey()
		if err != nil {
			return account, err
		}
		trimmed := strings.Trim(string(text), "\ufeff \t\r\n")
		key, err := base64.RawURLEncoding.DecodeString(toBase64URL.Replace(trimmed))
		if err != nil {
			return account, controllers.Problemf("InvalidCredential",
				"the key %s of Secret %s is not base64; store it as the CA gave it", binding.KeySecretRef.Key, binding.KeySecretRef.Name)
		}
		if err := pki.CheckHMACKey(key); err != nil {
			return account, controllers.Problemf("NotAllowedInFIPS", "the key %s of Secret %s: %v; ask the CA for a longer key",
				binding.KeySecretRef.Key, binding.KeySecretRef.Name, err)
		}
		if request.ExternalAccountBinding, err = s.signBinding(binding.KeyID, key); err != nil {
			return account, err
		}
	}
	return s.postAccount(ctx, request)
}
