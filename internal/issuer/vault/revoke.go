package vault

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/vault/client"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/pkg/controllers"
)

// Revoke implements issuer.Revoker. Vault records no reason.
func (t *Type) Revoke(ctx context.Context, obj *objects.Object, revocation issuer.Revocation) error {
	vault, err := t.clients.Get(ctx, obj)
	if err != nil {
		return err
	}
	path := obj.Issuer.Vault.Mount() + "/revoke"
	remedy := "see that this Vault signed the certificate, and that the policy of certlet's login allows update on " + path
	if err := t.checkEngine(ctx, vault, obj.Issuer.Vault); err != nil {
		return client.AsProblem(err, remedy)
	}

	// The whole certificate is sent, since a role may keep no copy that Vault could find by serial number.
	params := client.Params{"certificate": string(pki.EncodeCertificates(revocation.Certificate))}
	_, err = client.Write[struct{}](ctx, vault, revocation.Authority, path, params)
	return client.AsProblem(err, remedy)
}

// Find implements issuer.Finder.
func (t *Type) Find(ctx context.Context, obj *objects.Object, serial *big.Int) (*x509.Certificate, error) {
	vault, err := t.clients.Get(ctx, obj)
	if err != nil {
		return nil, err
	}
	path := obj.Issuer.Vault.Mount() + "/cert/" + strings.ReplaceAll(fmt.Sprintf("% x", serial.Bytes()), " ", "-")
	answer, err := client.ReadPublic[certificate](ctx, vault, path)
	if client.IsNotFound(err) {
		return nil, controllers.Problemf(issuer.CannotRevoke, "Vault has no certificate with that serial number at %s; "+
			"check the number or, if the role has no_store, give the certificate with --file", obj.Issuer.Vault.Mount())
	}
	remedy := "see that a PKI secrets engine is mounted at " + obj.Issuer.Vault.Mount()
	if err != nil {
		return nil, client.AsProblem(err, remedy)
	}

	pair, err := answer.pair(path)
	if err == nil && pair.Cert.SerialNumber.Cmp(serial) != 0 {
		err = unusable(path, errors.New("it holds a certificate with another serial number"))
	}
	if err != nil {
		return nil, client.AsProblem(err, remedy)
	}
	return pair.Cert, nil
}
