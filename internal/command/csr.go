package command

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/issuer/rotation"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

func newCSRCommand(c *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "csr ISSUER",
		Short:             "Print a certificate signing request (CSR) for a ca Issuer's key, for a parent CA to sign",
		Example:           "  certlet csr corp -n team > corp.csr",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeObjects(c, objects.Issuer),
	}
	return withTimeout(c, cmd, func(ctx context.Context, w waiter, args []string) error {
		issuer, err := w.Named(ctx, args[0], objects.Issuer)
		if err != nil {
			return err
		}
		if issuer.Issuer.CASecret() == "" {
			return fmt.Errorf("%s is not a ca Issuer, so it has no key for a parent CA to certify", issuer.ID)
		}

		get := w.signCSR
		if issuer.Issuer.CA.VaultTransit != nil {
			get = w.awaitCSR
		}
		csr, err := get(ctx, issuer)
		if err != nil {
			return err
		}
		return pem.Encode(cmd.OutOrStdout(), &pem.Block{Type: "CERTIFICATE REQUEST", Bytes: csr})
	})
}

func (w waiter) signCSR(ctx context.Context, issuer *objects.Object) ([]byte, error) {
	secret, err := w.secret(ctx, issuer.Issuer.CASecret())
	if err != nil {
		return nil, err
	}
	stored, err := storage.ReadCA(secret)
	if err != nil {
		return nil, err
	}
	return pki.CSRFor(stored.Cert, stored.Key)
}

// awaitCSR returns the request that the daemon has had Vault sign.
func (w waiter) awaitCSR(ctx context.Context, issuer *objects.Object) ([]byte, error) {
	var csr []byte
	err := w.await(ctx, func(ctx context.Context) (string, error) {
		pending := fmt.Sprintf("%s has yet to have Vault sign the request; see why with: certlet status %[1]s", issuer.ID)
		secret, err := w.secret(ctx, issuer.Issuer.CASecret())
		if err != nil {
			return pending, ignoreNotFound(err)
		}
		state, err := w.secret(ctx, storage.StateName(issuer.ID.Name))
		if err != nil {
			return pending, ignoreNotFound(err)
		}

		csr = storage.ReadState[rotation.State](state).CSR
		if !isCSRFor(csr, storage.ReadKeyless(secret)) {
			return pending, nil
		}
		return "", nil
	})
	return csr, err
}

// isCSRFor reports whether a request is for the stored CA, and not left over from an earlier CA.
func isCSRFor(csr []byte, ca storage.TLS) bool {
	parsed, err := x509.ParseCertificateRequest(csr)
	return err == nil && ca.Pair != nil && pki.IsCSRFor(parsed, ca.Cert)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
