package acme

import (
	"crypto"
	"crypto/x509"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	acmez "github.com/mholt/acmez/v3/acme"

	"github.com/certlet/certlet/internal/names"
	"github.com/certlet/certlet/internal/spec"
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
func (s *Session) Register(config *spec.ACME, bindingKey func() ([]byte, error)) (*Account, error) {
	var contact []string
	if config.Email != "" {
		contact = []string{"mailto:" + config.Email}
	}
	found, err := s.find(contact)
	// Some CAs, such as HARICA, do not even look for an account without a binding.
	if errors.Is(err, ErrNoAccount) || errors.Is(err, errNoBinding) && config.ExternalAccountBinding != nil {
		found, err = s.create(config, slices.Clone(contact), bindingKey)
	}
	if err == nil && contact != nil && !slices.Equal(found.Contact, contact) {
		_, err = s.client.UpdateAccount(s.ctx, acmez.Account{PrivateKey: found.PrivateKey, Location: found.Location, Contact: contact})
		err = s.explain(err)
	}
	if err != nil {
		return nil, err
	}
	if found.Status != acmez.StatusValid {
		return nil, controllers.Problemf("AccountInvalid", "the CA says that the account is %q; name another Secret in privateKeySecretRef", found.Status)
	}
	return &Account{Server: config.Server, KeyID: KeyID(found.PrivateKey), Email: config.Email, URL: found.Location, Orders: found.Orders}, nil
}

// find looks up the key's account. A CA must ignore the contact, but ZeroSSL refuses a request without one.
func (s *Session) find(contact []string) (acmez.Account, error) {
	found, err := s.client.GetAccount(s.ctx, acmez.Account{PrivateKey: s.account.PrivateKey, Contact: slices.Clone(contact)})
	if err == nil {
		// The library leaves what was sent in place of what the answer lacks.
		found.Contact = nil
		err = json.Unmarshal(s.body, &found)
	}
	return found, s.explain(err)
}

// toBase64URL lets a key be in either alphabet, as CAs hand them out.
var toBase64URL = strings.NewReplacer("+", "-", "/", "_", "=", "")

func (s *Session) create(config *spec.ACME, contact []string, bindingKey func() ([]byte, error)) (acmez.Account, error) {
	account := acmez.Account{PrivateKey: s.account.PrivateKey, Contact: contact, TermsOfServiceAgreed: true}
	if binding := config.ExternalAccountBinding; binding != nil {
		key, err := bindingKey()
		if err != nil {
			return account, err
		}
		mac := toBase64URL.Replace(strings.Trim(string(key), "\ufeff \t\r\n"))
		if account.SetExternalAccountBinding(s.ctx, s.client, acmez.EAB{KeyID: binding.KeyID, MACKey: mac}) != nil {
			return account, controllers.Problemf("InvalidCredential", "the key %s of Secret %s is not base64; store it as the CA gave it", binding.KeySecretRef.Key, binding.KeySecretRef.Name)
		}
	}
	account, err := s.client.NewAccount(s.ctx, account)
	return account, s.explain(err)
}

// Thumbprint is the second half of every answer to a challenge.
func Thumbprint(key crypto.Signer) string {
	// A key that the library cannot write could not have registered.
	thumbprint, _ := (&acmez.Account{PrivateKey: key}).Thumbprint()
	return thumbprint
}
