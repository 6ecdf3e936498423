package tenant

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/storage"
)

// EnableSigner is the remedy for a namespace that has no signer.
const EnableSigner = "install certlet there with --controllers='*,signer'"

// Signer is how tenants reach this namespace.
type Signer struct {
	namespace string
	// host is that of its Service.
	host        string
	certificate *x509.Certificate
	roots       []*x509.Certificate
}

// FindSigner returns nil if the signer has no certificate yet. It fails if the certlet that leads will never be a signer.
func FindSigner(ctx context.Context, n *status.Namespace) (*Signer, error) {
	lease, err := signersLease(ctx, n)
	if err != nil {
		return nil, err
	}
	all, err := n.Objects(ctx)
	if err != nil {
		return nil, err
	}

	// An instance and its Lease have the same name, unless a flag says otherwise.
	candidates := all.Sorted()
	if own := all[objects.ID{Kind: objects.Certificate, Name: lease + names.SignerSuffix}]; own != nil {
		candidates = []*objects.Object{own}
	}
	for _, obj := range candidates {
		host := obj.ID.Name + "." + n.Name + ".svc"
		if obj.Certificate == nil || !strings.HasSuffix(obj.ID.Name, names.SignerSuffix) || !slices.Contains(obj.Certificate.DNSNames, host) {
			continue
		}
		secret, err := n.Client.CoreV1().Secrets(n.Name).Get(ctx, obj.Certificate.SecretName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			secret = new(corev1.Secret)
		} else if err != nil {
			return nil, err
		}
		// The roots come from a Secret, because whoever writes ConfigMaps could put others into certlet-ca-bundle for a moment.
		if stored := storage.ReadTLS(secret); stored.Pair != nil && stored.Issuer == records.BuiltinCA && len(stored.Roots) > 0 {
			return &Signer{namespace: n.Name, host: host, certificate: stored.Cert, roots: stored.Roots}, nil
		}
	}
	return nil, nil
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
		return "", fmt.Errorf("nothing was changed, since the signer in namespace %s is an earlier release, which would stop signing "+
			"if it could not read the new policy; upgrade it first", n.Name)
	}
	return leaders[i].Lease, nil
}
