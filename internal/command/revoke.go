package command

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

// maxChain is more certificates than any chain has.
const maxChain = 32

// auditLinesCommand is what to type to see the serial numbers of the certificates that a namespace's certlet has issued.
func auditLinesCommand(namespace string) string {
	return "kubectl logs -n " + namespace + " -l app.kubernetes.io/name=certlet --tail=-1 | grep 'Audit: issued'"
}

func newRevokeCommand(c *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke [NAME]",
		Short: "Revoke a Certificate's certificate and reissue it with a new key, or revoke one by its file or serial number",
		Long: "Revoke a Certificate's certificate and reissue it with a new key. NAME is the name of a Certificate or of its Secret.\n" +
			"For a certificate that is not stored any more, give --file or, if only its audit line is left, --serial and --issuer.\n" +
			"certlet logs an audit line for each certificate that it issues. To see those lines, run:\n  " + auditLinesCommand("NAMESPACE"),
		Example: `  certlet revoke web --reason=keyCompromise
  certlet revoke --file=leaked.pem
  certlet revoke --serial=5F3A09C1D27E44B6 --issuer=corp`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeObjects(c, objects.Certificate),
	}
	reasons := strings.Join(slices.Sorted(maps.Keys(pki.RevocationReasons)), ", ")
	reasonName := cmd.Flags().String("reason", "unspecified", "One of "+reasons+".")
	file := cmd.Flags().String("file", "", "A file with the certificate, which need not be stored any more. - is stdin.")
	serial := cmd.Flags().String("serial", "", "The certificate's serial number in hexadecimal, as in its audit line. It needs --issuer.")
	issuerName := cmd.Flags().String("issuer", "", "The Issuer that signed it, where certlet cannot tell.")

	var request storage.RevocationRequest
	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		reason, known := pki.ParseRevocationReason(*reasonName)
		request.Reason = reason
		ways := slices.DeleteFunc(append([]string{*file, *serial}, args...), func(given string) bool { return given == "" })
		switch {
		case !known:
			return fmt.Errorf("--reason: %q is not one of %s", *reasonName, reasons)
		case len(ways) != 1:
			return errors.New("give either the name of a Certificate, or --file, or --serial")
		case *serial != "" && *issuerName == "":
			return errors.New("--serial needs --issuer, since a serial number does not tell who signed; the audit line has both")
		case *serial != "":
			if request.Serial, err = pki.ParseSerial(*serial); err != nil {
				return fmt.Errorf("--serial: %w", err)
			}
		case *file != "":
			request.Certificate.Certificate, err = readLeaf(*file, cmd.InOrStdin())
		}
		return err
	}
	return withTimeout(c, cmd, func(ctx context.Context, w waiter, args []string) error {
		request.Issuer = *issuerName
		switch {
		case request.Serial != nil:
			return w.revokeSerial(ctx, &request, cmd.OutOrStdout())
		case *file != "":
			return w.revokeCopy(ctx, &request, cmd.OutOrStdout())
		}
		return w.revokeStored(ctx, args[0], &request, cmd.OutOrStdout())
	})
}

// revokeCopy revokes the certificate in the request, which need not be stored any more.
func (w waiter) revokeCopy(ctx context.Context, request *storage.RevocationRequest, out io.Writer) error {
	if err := w.revoke(ctx, request, out); err != nil {
		return err
	}
	unpublished := w.awaitBundles(ctx, request)
	keyInUse := w.checkKeyUnused(ctx, request.Certificate.Certificate)
	return errors.Join(unpublished, keyInUse)
}

// revokeSerial revokes by a serial number. If the certificate is still stored, it revokes that instead, which also bars the key.
func (w waiter) revokeSerial(ctx context.Context, request *storage.RevocationRequest, out io.Writer) (err error) {
	if request.Issuer, err = w.revoker(ctx, request.Issuer); err != nil {
		return err
	}
	stored, signedBy, err := w.StoredWithSerial(ctx, request.Issuer, request.Serial)
	if err != nil {
		return err
	}
	// No Issuer can revoke a self-signed certificate, and revokeCopy says what to do instead.
	if stored != nil && signedBy != request.Issuer && !pki.SelfSigned(stored) {
		return fmt.Errorf("nothing was revoked, since serial %s is that of %s, which came from Issuer %s, and not from Issuer %s; "+
			"to revoke that certificate, give --issuer=%[3]s", pki.Serial(stored), pki.Describe(stored), signedBy, request.Issuer)
	}
	if stored != nil {
		request.Serial = nil
		request.Certificate.Certificate = stored
		return w.revokeCopy(ctx, request, out)
	}

	if err := w.submit(ctx, request, out); err != nil {
		return err
	}
	// An Issuer that can look the certificate up has found it, or refused. Any other Issuer has taken the number on trust.
	issuer, _ := w.Valid(ctx, objects.ID{Kind: objects.Issuer, Name: request.Issuer})
	if issuer == nil || !issuer.Issuer.FindsBySerial() {
		if _, err := fmt.Fprintln(w.progress, "note: certlet has no copy of this certificate, so it could not check the number, "+
			"and does not know which key to refuse from now on; if you find the certificate, also run: certlet revoke --file"); err != nil {
			return err
		}
	}
	return w.awaitBundles(ctx, request)
}

// revokeStored revokes a Certificate's present certificate, and waits for the next.
func (w waiter) revokeStored(ctx context.Context, name string, request *storage.RevocationRequest, out io.Writer) error {
	obj, secret, err := w.issued(ctx, name)
	if err != nil {
		return err
	}
	stored := storage.ReadTLS(secret)
	if !stored.Recorded {
		return fmt.Errorf("the certificate in Secret %s is not one that certlet stored; revoke it with --file", secret.Name)
	}

	request.Issuer = cmp.Or(request.Issuer, stored.Issuer)
	request.Certificate.Certificate = stored.Cert
	if err := w.revoke(ctx, request, out); err != nil {
		if !isCheckFailed(err) {
			return err
		}
		// The Secret may get a new certificate meanwhile, and then this message holds the only copy of the old one.
		return fmt.Errorf("%w\nthis is the certificate, for --file:\n%s", err, bytes.TrimSpace(pki.EncodeCertificates(stored.Cert)))
	}

	unpublished := w.awaitBundles(ctx, request)
	var next storage.TLS
	isReplaced := func(secret *corev1.Secret) bool {
		next = storage.ReadTLS(secret)
		return next.Pair != nil && !next.Cert.Equal(stored.Cert)
	}
	pending := fmt.Sprintf("%s has no new certificate yet; see why with: certlet status %[1]s", obj.ID)
	if _, err := w.awaitSecret(ctx, secret.Name, obj.ID, pending, isReplaced); err != nil {
		return errors.Join(unpublished, err)
	}
	_, err = fmt.Fprintf(out, "%s has a new key, and is valid until %s\n", obj.ID, dates.Format(next.Cert.NotAfter))
	return errors.Join(unpublished, err)
}

// readLeaf returns the one certificate in a file that signed none of the others.
func readLeaf(path string, stdin io.Reader) (*x509.Certificate, error) {
	certs, err := loadCertificates(path, stdin)
	if err != nil {
		return nil, err
	}
	if len(certs) > maxChain {
		return nil, fmt.Errorf("%s holds %d certificates, and the limit is %d; give just the one to revoke", path, len(certs), maxChain)
	}

	leaves := slices.DeleteFunc(pki.Canonical(certs), func(ca *x509.Certificate) bool {
		return slices.ContainsFunc(certs, func(cert *x509.Certificate) bool { return !cert.Equal(ca) && pki.SignedBy(cert, ca) })
	})
	if len(leaves) != 1 {
		return nil, fmt.Errorf("%s holds %d certificates that are not of one chain; give each a file of its own", path, len(certs))
	}
	return leaves[0], nil
}

// revoke checks that the certificate in a request can be revoked, finds its Issuer, and submits the request.
func (w waiter) revoke(ctx context.Context, request *storage.RevocationRequest, out io.Writer) (err error) {
	cert := request.Certificate.Certificate
	switch {
	case pki.SelfSigned(cert):
		return errors.New("the certificate is self-signed, so no CA can revoke it; " +
			"for a root run certlet rotate-ca --compromised, and else delete its Secret")
	case time.Now().After(cert.NotAfter):
		return fmt.Errorf("the certificate expired at %s, and needs no revoking", dates.Format(cert.NotAfter))
	case request.Issuer == "":
		if request.Issuer, err = w.IssuerOf(ctx, cert); err != nil {
			return err
		}
	}

	if request.Issuer, err = w.revoker(ctx, request.Issuer); err != nil {
		return err
	}
	if err := w.checkNotCrossCertificate(ctx, request.Issuer, cert); err != nil {
		return err
	}
	return w.submit(ctx, request, out)
}

// checkNotCrossCertificate refuses a certificate for one of the Issuer's own roots, since the request would bar that root's key.
func (w waiter) checkNotCrossCertificate(ctx context.Context, issuer string, cert *x509.Certificate) error {
	if !cert.IsCA {
		return nil
	}
	book, err := w.Book(ctx)
	if err != nil || !book.Tenures(ctx, issuer).HasRoot(cert) {
		return err
	}
	return fmt.Errorf("nothing was revoked, since this is a cross-certificate for a root of Issuer %s; "+
		"to withdraw the root, run: certlet rotate-ca --compromised %[1]s", issuer)
}

// submit leaves the request for the daemon, and waits until the daemon has carried it out.
func (w waiter) submit(ctx context.Context, request *storage.RevocationRequest, out io.Writer) error {
	secret, err := request.Secret(nil)
	if err != nil {
		return err
	}
	secrets := w.Client.CoreV1().Secrets(w.Name)
	_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	if err != nil {
		return err
	}

	if err := w.awaitRevocation(ctx, secret.Name); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(out, "Issuer %s has revoked serial %s\n", request.Issuer, pki.SerialText(request.SerialNumber())); err != nil {
		return err
	}
	return w.remindOfBackup()
}

// revoker returns the name of the Issuer that a user means. An Issuer that is deleted or not valid can still revoke with the
// keys that it has had.
func (w waiter) revoker(ctx context.Context, name string) (string, error) {
	issuer, unusable := w.Named(ctx, name, objects.Issuer)
	if unusable == nil && issuer.ID.Name == name {
		return name, nil
	}
	book, err := w.Book(ctx)
	if err != nil {
		return "", err
	}
	switch {
	case len(book.Tenures(ctx, name)) > 0:
		// A deleted Issuer's own name comes before the name of another Issuer's Secret.
		return name, nil
	case unusable != nil:
		return "", unusable
	}
	return issuer.ID.Name, nil
}

// checkKeyUnused fails if a later certificate has the key of a revoked one, as with rotationPolicy: Never.
func (w waiter) checkKeyUnused(ctx context.Context, cert *x509.Certificate) error {
	users, err := w.UsersOfKey(ctx, cert)
	for _, name := range users {
		remedy := fmt.Sprintf("Certificate %s has the same key; if that has leaked, run: certlet revoke %[1]s", name)
		err = errors.Join(err, diag.CheckFailed(remedy))
	}
	return err
}
