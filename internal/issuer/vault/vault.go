// Package vault is the Issuer that gets certificates from Vault's PKI secrets engine. It checks on Vault and keeps its roots (this
// file), signs (issuer.go), judges what Vault returns (review.go), and revokes (revoke.go). Package client talks to Vault.
package vault

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/rotation"
	"github.com/certlet/certlet/internal/issuer/vault/client"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
)

// Type is the issuer.Type.
type Type struct {
	env     issuer.Env
	secrets *storage.Secrets
	roots   issuer.LeafRoots
	rotator *rotation.Rotator
	states  *storage.Parser[state]
	clients *client.Pool
	// checked holds the mounts that are known to be PKI secrets engines.
	checked *lru.Cache
}

// state is stored for each Issuer, so that a Bundle can have the roots while Vault is down.
type state struct {
	Signer storage.Signer `json:"signer"`
	Roots  []pki.DER      `json:"roots"`
}

// New returns the type.
func New(env issuer.Env, rotator *rotation.Rotator, clients *client.Pool) *Type {
	readState := func(secret *corev1.Secret) (state, error) { return storage.ReadState[state](secret), nil }
	return &Type{
		env:     env,
		secrets: env.Secrets,
		roots:   issuer.NewLeafRoots(env, "vault"),
		rotator: rotator,
		states:  storage.NewParser(env.Secrets, readState),
		clients: clients,
		checked: lru.New(128),
	}
}

func signer(config *spec.Vault) storage.Signer {
	parts := []string{strings.TrimSuffix(config.Server, "/"), strings.Trim(config.Namespace, "/"), config.Path}
	return storage.Signer("vault:" + strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "/"))
}

// Reconcile implements issuer.Type.
func (t *Type) Reconcile(ctx context.Context, obj *objects.Object, report *objects.Report) error {
	config := obj.Issuer.Vault
	vault, err := t.clients.Get(ctx, obj)
	if err != nil {
		return err
	}

	ca, err := readCA(ctx, vault, config)
	// The sync must come back whether or not Vault has answered.
	vault.Watch(ctx)
	if err != nil {
		return client.AsProblem(err, "see that a PKI secrets engine with a CA is mounted at "+config.Mount())
	}

	record, err := t.secrets.Get(ctx, storage.StateName(obj.ID.Name))
	if err != nil {
		return err
	}
	if storage.Requested(record) == names.RequestDropPrevious {
		if err := t.rotator.DropPrevious(ctx, obj); err != nil {
			return err
		}
	}
	root := ca.Cert
	if len(ca.Roots) > 0 {
		root = ca.Roots[0]
	}
	next := state{Signer: signer(config), Roots: []pki.DER{{Certificate: root}}}
	if err := storage.SaveState(ctx, t.secrets, record, obj.ID, next); err != nil {
		return err
	}

	now := t.env.Clock.Now()
	verdict := t.env.Book.Distrust(ctx).Judge(ctx, ca.Cert, ca.Chain, trust.Anchors{Roots: []*x509.Certificate{root}}, now)
	if !verdict.Works() && verdict.Flaw != trust.NotYetValid {
		return controllers.Problemf("InvalidCA", "the CA of %s in Vault, %s, does not work, since %s; give the mount a new CA",
			config.Mount(), pki.Describe(ca.Cert), verdict.Why)
	}
	controllers.WakeAt(ctx, verdict.End)
	report.Dates(verdict.End, time.Time{})
	report.Ready("Ready", fmt.Sprintf("is logged in to Vault at %s, where the CA of %s is %q", config.Server, config.Mount(), ca.Cert.Subject))
	report.Degraded("InvalidCABundle", obj.Issuer.VaultConnection().Warning())
	return nil
}

// readCA returns the CA of the mount. It sends no token, so only a PKI secrets engine will answer.
func readCA(ctx context.Context, vault *client.Client, config *spec.Vault) (*pki.Pair, error) {
	path := config.Mount() + "/issuer/" + config.IssuerRef() + "/json"
	answer, err := client.ReadPublic[certificate](ctx, vault, path)
	if err != nil {
		return nil, err
	}
	return answer.pair(path)
}

// certificate is a certificate and its chain, as Vault returns them.
type certificate struct {
	Certificate string   `json:"certificate"`
	IssuingCA   string   `json:"issuing_ca"`
	Chain       []string `json:"ca_chain"`
}

func (c certificate) pair(path string) (*pki.Pair, error) {
	blocks := append([]string{c.Certificate, c.IssuingCA}, c.Chain...)
	certs, err := pki.ParseCertificates([]byte(strings.Join(blocks, "\n")))
	if err != nil || c.Certificate == "" {
		return nil, unusable(path, errors.New("it holds no certificate that Go can read"))
	}
	return pki.ChainOf(certs[0], certs[1:]), nil
}

func unusable(path string, why error) error { return &client.Refusal{Path: path, Message: why.Error()} }

// Roots implements issuer.RootSource. The roots of its certificates count too, wherever those have gone, since a role can
// name another CA than the default, and a CA that Vault has replaced still has leaves.
func (t *Type) Roots(ctx context.Context, obj *objects.Object) ([]*x509.Certificate, error) {
	stored, err := t.states.Get(ctx, storage.StateName(obj.ID.Name))
	if err != nil {
		return nil, err
	}
	roots := pki.FromDER(stored.Roots)
	if stored.Signer != signer(obj.Issuer.Vault) || len(roots) == 0 {
		return nil, issuer.NotReconciled(obj.ID.Name)
	}
	return t.roots(ctx, obj.ID.Name, append(roots, t.rotator.RootsWithLeaves(ctx, obj.ID.Name)...)), nil
}

// checkEngine makes sure that the mount is a PKI secrets engine. Otherwise a spec could have certlet use its token
// on any other path in Vault that has the same shape.
func (t *Type) checkEngine(ctx context.Context, vault *client.Client, config *spec.Vault) error {
	type engine struct {
		vault *client.Client
		mount string
	}
	if _, ok := t.checked.Get(engine{vault, config.Mount()}); ok {
		return nil
	}
	if _, err := readCA(ctx, vault, config); err != nil {
		return err
	}
	t.checked.Add(engine{vault, config.Mount()}, nil)
	return nil
}

// StoredRoots returns the roots in the Secret with a vault Issuer's state. The Secret may be nil.
func StoredRoots(secret *corev1.Secret) []*x509.Certificate {
	return pki.FromDER(storage.ReadState[state](secret).Roots)
}
