package command

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/issuer/rotation"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
)

func newRotateCommand(c *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate-ca [ISSUER]",
		Short: "Give an Issuer a new CA, and wait until its certificates and tenants have followed",
		Long: "Give an Issuer a new CA, and wait until its certificates have followed, and the tenants that were seen in the last two days.\n" +
			"ISSUER is the name of an Issuer or of its CA's Secret. The default is the built-in Issuer.\n" +
			"The exit status is 2 if the wait ends first. The rotation goes on all the same.",
		Example: `  certlet rotate-ca -n team
  certlet rotate-ca corp --timeout=15m
  certlet rotate-ca corp --drop-previous`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeObjects(c, objects.Issuer),
	}
	compromised := cmd.Flags().Bool("compromised", false,
		"Drop the old roots at once, and cross-sign nothing. Connections fail until both ends have reloaded.")
	drop := cmd.Flags().Bool("drop-previous", false, "Make no new CA; stop publishing the previous roots.")
	force := cmd.Flags().Bool("force", false, "With --drop-previous, drop the roots even if that cuts off a tenant.")
	cmd.MarkFlagsMutuallyExclusive("compromised", "drop-previous")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *force && !*drop {
			return errors.New("--force has no effect without --drop-previous; add that, or leave --force out")
		}
		return nil
	}

	return withTimeout(c, cmd, func(ctx context.Context, w waiter, args []string) error {
		name := records.BuiltinCA
		if len(args) > 0 {
			name = args[0]
		}
		issuer, err := w.Named(ctx, name, objects.Issuer)
		switch {
		case err != nil:
			return err
		case *drop:
			return w.dropRoots(ctx, issuer, *force, cmd.OutOrStdout())
		case *compromised:
			return w.rotateCA(ctx, issuer, names.RequestCompromised, cmd.OutOrStdout())
		}
		return w.rotateCA(ctx, issuer, names.RequestRotate, cmd.OutOrStdout())
	})
}

// rotateCA has the daemon give an Issuer a new CA, and waits until the Issuer's certificates and tenants have followed.
func (w waiter) rotateCA(ctx context.Context, issuer *objects.Object, request string, out io.Writer) error {
	ca, err := w.caSecret(ctx, issuer)
	if err != nil {
		return err
	}
	change := caChange{issuer: issuer, result: "has a new CA"}
	if old := readCertificates(issuer, ca); request == names.RequestCompromised && old.Pair != nil {
		change.withdrawn = old.History.Roots(old.Cert)
	}
	if change.ca, err = w.rotate(ctx, issuer, ca, request); err != nil {
		return err
	}

	moved, err := w.awaitChange(ctx, change, out)
	if err != nil {
		return err
	}
	if !moved {
		_, err := w.awaitTenants(ctx, issuer, (*status.Followers).WithoutRoot)
		return err
	}
	return w.followTenants(ctx, issuer, request, out)
}

// dropRoots has the daemon stop publishing an Issuer's previous roots, and waits until the Issuer's certificates have followed.
func (w waiter) dropRoots(ctx context.Context, issuer *objects.Object, force bool, out io.Writer) error {
	if issuer.Issuer.Vault != nil {
		return w.dropVaultsPrevious(ctx, issuer, force, out)
	}
	ca, err := w.caSecret(ctx, issuer)
	switch {
	case apierrors.IsNotFound(err):
		// A built-in CA that was lost too often is made again only after the earlier CAs have been dropped.
		ca = nil
	case err != nil:
		return err
	}

	change := caChange{issuer: issuer, result: "no longer publishes its previous roots"}
	if change.ca, err = w.dropPrevious(ctx, issuer, ca, force); err != nil {
		return err
	}
	_, err = w.awaitChange(ctx, change, out)
	return err
}

// caSecret returns the Secret with the CA that an Issuer signs with.
func (w waiter) caSecret(ctx context.Context, issuer *objects.Object) (*corev1.Secret, error) {
	if issuer.Issuer.CASecret() == "" {
		return nil, fmt.Errorf("%s is not a ca Issuer, so it has no CA to rotate", issuer.ID)
	}
	if err := w.checkUsesItsSecret(ctx, issuer); err != nil {
		return nil, err
	}
	return w.secret(ctx, issuer.Issuer.CASecret())
}

// caChange is a request on an Issuer's CA that the daemon has carried out.
type caChange struct {
	issuer *objects.Object
	ca     *corev1.Secret
	// withdrawn are the compromised roots, which must leave every ca.crt and Bundle.
	withdrawn []*x509.Certificate
	// result follows the Issuer's name in the output.
	result string
}

// awaitChange waits until the Issuer's certificates are on its current CA, and prints the result. It returns false without waiting for
// them if they are not due to move before the timeout.
func (w waiter) awaitChange(ctx context.Context, change caChange, out io.Writer) (moved bool, _ error) {
	id := change.issuer.ID
	moveAt, err := w.awaitPublished(ctx, id, change.ca)
	if err != nil {
		return false, err
	}
	if deadline, _ := ctx.Deadline(); moveAt.After(deadline) {
		_, err = fmt.Fprintf(out, "%s %s; its certificates move to it at %s, once servers have its CRL\n",
			id, change.result, dates.Format(moveAt))
		return false, err
	}

	leaves, err := w.awaitLeaves(ctx, change.issuer, change.ca)
	if err != nil {
		return false, err
	}
	if len(change.withdrawn) > 0 {
		if err := w.awaitRootsGone(ctx, change.withdrawn); err != nil {
			return false, err
		}
	}
	_, err = fmt.Fprintf(out, "%s %s; certificates on its current CA: %d\n", id, change.result, leaves)
	return true, err
}

// checkUsesItsSecret fails if an Issuer's spec names another Secret than the Issuer has used. The user may then mean either CA.
func (w waiter) checkUsesItsSecret(ctx context.Context, issuer *objects.Object) error {
	book, err := w.Book(ctx)
	if err != nil {
		return err
	}
	bound, found := book.Bindings.Get(ctx, trust.Binding{Subject: issuer.ID.String()})
	named := "Secret/" + issuer.Issuer.CASecret()
	if !found || slices.Contains(bound.Credentials, named) {
		return nil
	}
	return fmt.Errorf("the spec of %s names %s, but the Issuer has used %s, so nothing was changed; undo that edit, or see that the Issuer "+
		"takes up the new Secret: certlet status %[1]s", issuer.ID, named, cmp.Or(strings.Join(bound.Credentials, " and "), "none"))
}

// readCertificates returns what an Issuer's Secret holds, wherever its key is.
func readCertificates(issuer *objects.Object, ca *corev1.Secret) storage.TLS {
	if issuer.Issuer.CA.VaultTransit != nil {
		return storage.ReadKeyless(ca)
	}
	return storage.ReadTLS(ca)
}

func (w waiter) rotate(ctx context.Context, issuer *objects.Object, ca *corev1.Secret, request string) (*corev1.Secret, error) {
	stored := readCertificates(issuer, ca)
	switch {
	case !stored.Recorded && stored.IsRoot() && request == names.RequestCompromised:
		return nil, w.withdrawSupplied(ctx, ca, stored)
	case !stored.Recorded:
		return nil, fmt.Errorf("certlet did not make the CA in Secret %s, so it cannot make the next; "+
			"put a new CA in that Secret, and the certificates will follow", ca.Name)
	case request == names.RequestCompromised && !stored.IsRoot():
		return nil, fmt.Errorf("the CA in Secret %s is an intermediate, which is trusted for as long as its root is; "+
			"run: certlet rotate-ca --compromised %s", ca.Name, stored.Issuer)
	}
	if err := rotation.CheckLimit(ctx, stored.History, request, time.Now()); err != nil {
		return nil, err
	}
	writer := storage.Owners(ca)[corev1.TLSCertKey]
	if request != names.RequestCompromised {
		return w.request(ctx, ca, request, writer)
	}

	// The request comes first. Otherwise the daemon could make a new root at once, which the request would then hit.
	book, err := w.Book(ctx)
	if err != nil {
		return nil, err
	}
	if err := w.leaveRequest(ctx, ca, request); err != nil {
		return nil, err
	}
	if err := w.recordCompromised(ctx, book, ca, stored); err != nil {
		return nil, fmt.Errorf("the request is on Secret %s, but the root is withdrawn only once certlet has carried that out: %w", ca.Name, err)
	}
	rotated, err := w.awaitRequest(ctx, ca, request, writer)
	if err != nil && !isCheckFailed(err) {
		// The user must not take this for a command that has changed nothing.
		return nil, diag.CheckFailed(fmt.Sprintf("the root in Secret %s is recorded as compromised, and certlet withdraws it for good; "+
			"it makes the next root once %s exists and is valid: %v", ca.Name, writer, err))
	}
	return rotated, err
}

// withdrawSupplied declares a root compromised that certlet did not make. It always fails, since the Issuer is left without a CA.
func (w waiter) withdrawSupplied(ctx context.Context, ca *corev1.Secret, stored storage.TLS) error {
	book, err := w.Book(ctx)
	if err != nil {
		return err
	}
	if err := w.recordCompromised(ctx, book, ca, stored); err != nil {
		return err
	}
	return diag.CheckFailed(fmt.Sprintf("the root in Secret %s is recorded as compromised, and certlet withdraws it for good; "+
		"certlet did not make it, so put a new CA in that Secret, and the certificates will follow", ca.Name))
}

// recordCompromised withdraws the roots in a Secret, even if no new root can be made, or a restore overwrites the request for one.
func (w waiter) recordCompromised(ctx context.Context, book *trust.Book, ca *corev1.Secret, stored storage.TLS) error {
	for _, facts := range rotation.Stolen(ctx, book, ca.Name, stored) {
		_, err := w.Client.CoreV1().Secrets(w.Name).Create(ctx, book.CAs.Copy(facts), metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return w.remindOfBackup()
}
