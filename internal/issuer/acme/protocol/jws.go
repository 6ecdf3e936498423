package protocol

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"

	"github.com/go-jose/go-jose/v4"
)

var base64URL = base64.RawURLEncoding.EncodeToString

// sign names the account by its URL, except to newAccount, which takes the public key.
func (s *Session) sign(url, nonce string, payload any) (jws []byte, err error) {
	text := []byte{}
	if payload != nil {
		if text, err = json.Marshal(payload); err != nil {
			return nil, err
		}
	}
	algorithm := jose.RS256
	if key, ok := s.key.Public().(*ecdsa.PublicKey); ok {
		algorithm = map[int]jose.SignatureAlgorithm{256: jose.ES256, 384: jose.ES384, 521: jose.ES512}[key.Params().BitSize]
	}
	options := (&jose.SignerOptions{EmbedJWK: url == s.directory.NewAccount}).WithHeader("url", url).WithHeader("nonce", nonce)
	if !options.EmbedJWK {
		options.WithHeader("kid", s.accountURL)
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: s.key}, options)
	if err != nil {
		return nil, err
	}
	signed, err := signer.Sign(text)
	if err != nil {
		return nil, err
	}
	return []byte(signed.FullSerialize()), nil
}

// signBinding returns an external account binding. go-jose would refuse a key of under 256 bits, which is the CA's to choose.
func (s *Session) signBinding(keyID string, key []byte) (map[string]string, error) {
	header, headerErr := json.Marshal(map[string]string{"alg": "HS256", "kid": keyID, "url": s.directory.NewAccount})
	public, err := jose.JSONWebKey{Key: s.key.Public()}.MarshalJSON()
	protected, payload := base64URL(header), base64URL(public)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(protected + "." + payload))
	return map[string]string{"protected": protected, "payload": payload, "signature": base64URL(mac.Sum(nil))}, errors.Join(headerErr, err)
}

// Thumbprint is the second half of every answer to a challenge.
func Thumbprint(key crypto.Signer) string {
	// A key that the library cannot write could not have registered.
	sum, _ := (&jose.JSONWebKey{Key: key.Public()}).Thumbprint(crypto.SHA256)
	return base64URL(sum)
}

type accountRequest struct {
	Contact                []string          `json:"contact,omitempty"`
	OnlyReturnExisting     bool              `json:"onlyReturnExisting,omitempty"`
	TermsOfServiceAgreed   bool              `json:"termsOfServiceAgreed,omitempty"`
	ExternalAccountBinding map[string]string `json:"externalAccountBinding,omitempty"`
}
