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
// It asks for the binding's key only if there is no account yet, since many are good once.
func (s *Session) Register(ctx context.Context, config *spec.ACME, bindingKey func() ([]byte, error)) (*Account, error) {
	var contact []string
	if config.Email != "" {
		contact = []string{"mailto:" + config.Email}
	}
	found, err := s.postAccount(ctx, accountRequest{OnlyReturnExisting: true})
	if Refused(err) && !errors.Is(err, ErrNoAccount) && contact != nil {
		// ZeroSSL refuses a look-up without a contact, and step-ca one with it.
		first := err
		if found, err = s.postAccount(ctx, accountRequest{OnlyReturnExisting: true, Contact: contact}); errors.Is(err, errMalformed) {
			err = first
		}
	}
	// Some CAs, such as HARICA, do not even look for an account without a binding.
	if errors.Is(err, ErrNoAccount) || errors.Is(err, errNoBinding) && config.ExternalAccountBinding != nil {
		found, err = s.create(ctx, config.ExternalAccountBinding, contact, bindingKey)
	} else if err == nil && contact != nil && !slices.Equal(found.Contact, contact) {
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

func (s *Session) postAccount(ctx context.Context, request accountRequest) (account acmez.Account, err error) {
	answer := s.post(ctx, s.directory.NewAccount, request)
	if err = answer.decode(&account); err == nil {
		account.Location, err = answer.location()
	}
	return account, err
}

// toBase64URL lets a key be in either alphabet, as CAs hand them out.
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
		key, err := base64.RawURLEncoding.DecodeString(toBase64URL.Replace(strings.Trim(string(text), "\ufeff \t\r\n")))
		if err != nil {
			return account, controllers.Problemf("InvalidCredential",
				"the key %s of Secret %s is not base64; store it as the CA gave it", binding.KeySecretRef.Key, binding.KeySecretRef.Name)
		}
		if request.ExternalAccountBinding, err = s.signBinding(binding.KeyID, key); err != nil {
			return account, err
		}
	}
	return s.postAccount(ctx, request)
}
