package tenant

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/storage"
)

// EnableSigner is the remedy for a namespace that has no signer.
const EnableSigner = "install certlet there with --controllers='*,signer'"

const earlierRelease = "an earlier release, which would stop signing if it could not read the new policy; upgrade it first"

// Signer is how tenants reach this namespace.
type Signer struct {
	namespace string
	// host is that of its Service.
	host        string
	certificate *x509.Certificate
	roots       []*x509.Certificate
}

// FindSigner returns nil if the signer has no certificate yet. It fails if the certlet that leads will never be a signer.
// The address and the roots come from no ConfigMap, since whoever writes ConfigMaps must not choose what is in a tenant's file.
func FindSigner(ctx context.Context, n *status.Namespace) (*Signer, error) {
	lease, err := signersLease(ctx, n)
	if err != nil {
		return nil, err
	}
	service, err := signersService(ctx, n, lease)
	if err != nil {
		return nil, err
	}
	secret, err := n.Client.CoreV1().Secrets(n.Name).Get(ctx, service+"-tls", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		secret = new(corev1.Secret)
	} else if err != nil {
		return nil, err
	}

	host := service + "." + n.Name + ".svc"
	stored := storage.ReadTLS(secret)
	if stored.Pair == nil || stored.Issuer != records.BuiltinCA || len(stored.Roots) == 0 || !slices.Contains(stored.Cert.DNSNames, host) {
		return nil, nil
	}
	if lease == "" {
		if err := checkReleaseByRecords(ctx, n); err != nil {
			return nil, err
		}
	}
	return &Signer{namespace: n.Name, host: host, certificate: stored.Cert, roots: stored.Roots}, nil
}

// signersService returns the name of the signer's Service. lease is "" if the user can see no leader.
func signersService(ctx context.Context, n *status.Namespace, lease string) (string, error) {
	// An instance and its Lease have the same name, unless a flag says otherwise.
	usual := cmp.Or(lease, names.DefaultInstance) + names.SignerSuffix
	services, err := n.Client.CoreV1().Services(n.Name).List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		return usual, nil
	}
	if err != nil {
		return "", err
	}

	var found []string
	isListener := func(port corev1.ServicePort) bool { return port.Name == "signer" }
	for _, service := range services.Items {
		if strings.HasSuffix(service.Name, names.SignerSuffix) && slices.ContainsFunc(service.Spec.Ports, isListener) {
			found = append(found, service.Name)
		}
	}
	switch {
	case len(found) == 0 || (lease != "" && slices.Contains(found, usual)):
		return usual, nil
	case len(found) == 1:
		return found[0], nil
	}
	return "", fmt.Errorf("nothing was changed, since no Lease tells which of the Services %s is the signer's; check that the signer "+
		"runs, that its Lease has the name of its instance, and that you may read Leases", strings.Join(found, " and "))
}

// checkReleaseByRecords stands in for the version in the Lease. Earlier releases keep no record of an Issuer's credentials.
func checkReleaseByRecords(ctx context.Context, n *status.Namespace) error {
	book, err := n.Book(ctx)
	if err != nil || len(book.Bindings.All()) > 0 {
		return err
	}
	return fmt.Errorf("nothing was changed, since you can see no leader in namespace %s, and its records are those of %s",
		n.Name, earlierRelease)
}

// signersLease returns the name of the Lease whose holder runs the signer controller, or "" if the user can see no leader.
func signersLease(ctx context.Context, n *status.Namespace) (string, error) {
	survey, err := n.Survey(ctx)
	if err != nil {
		return "", err
	}
	leaders, err := survey.Leaders(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		return "", err
	}
	if len(leaders) == 0 {
		return "", nil
	}

	i := slices.IndexFunc(leaders, func(leader daemon.Leader) bool { return slices.Contains(leader.Controllers, "signer") })
	switch {
	case i < 0:
		return "", fmt.Errorf("nothing was changed, since no certlet in namespace %s runs the signer controller; %s", n.Name, EnableSigner)
	case leaders[i].Version == "":
		return "", fmt.Errorf("nothing was changed, since the signer in namespace %s is %s", n.Name, earlierRelease)
	}
	return leaders[i].Lease, nil
}
