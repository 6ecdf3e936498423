package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
	"github.com/certlet/certlet/pkg/informers"
)

// certificate is the listener's serving certificate. It is an ordinary Certificate of the built-in CA, so it has a status,
// and keeps a previous root published for as long as tenants could need to catch up.
type certificate struct {
	env    controllers.Env
	store  *objects.Store
	id     objects.ID
	wanted spec.Certificate
	parser *storage.Parser[*tls.Certificate]
}

// CertificateID identifies the listener's Certificate.
func CertificateID(instance controllers.Instance) objects.ID {
	return objects.ID{Kind: objects.Certificate, Name: instance.Name + names.SignerSuffix}
}

func newCertificate(env Env, urls []*url.URL) *certificate {
	c := &certificate{env: env.Env, store: env.Objects, id: CertificateID(env.Instance)}
	c.wanted = spec.Certificate{
		SecretName: c.id.Name + "-tls",
		Usages:     []string{"digital signature", "server auth"},
		PrivateKey: spec.PrivateKey{Algorithm: pki.ECDSA},
	}
	for _, server := range urls {
		list := &c.wanted.DNSNames
		if net.ParseIP(server.Hostname()) != nil {
			list = &c.wanted.IPAddresses
		}
		if !slices.Contains(*list, server.Hostname()) {
			*list = append(*list, server.Hostname())
		}
	}

	c.parser = storage.NewParser(env.Secrets, func(secret *corev1.Secret) (*tls.Certificate, error) {
		pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
		return &pair, err
	})
	return c
}

func (c *certificate) get(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	pair, err := c.parser.Get(hello.Context(), c.wanted.SecretName)
	if pair == nil && err == nil {
		return nil, errors.New("the listener's Certificate is not ready")
	}
	return pair, err
}

func (c *certificate) loop() controllers.Loop {
	onChange := c.store.Keys(func(obj *objects.Object) []string {
		if obj.ID != c.id {
			return nil
		}
		return []string{c.id.Name}
	})
	return controllers.Loop{
		Name:    "signer-certificate",
		Sources: []informers.Source{informers.Once(c.id.Name), onChange},
		Sync: func(ctx context.Context, _ string) error {
			err := c.sync(ctx)
			return c.env.Events.Outcome(ctx, daemon.AboutInstance(c.env.Instance), err)
		},
	}
}

func (c *certificate) sync(ctx context.Context) error {
	text, err := yaml.Marshal(c.wanted)
	if err != nil {
		return err
	}

	current := c.store.Get(ctx, c.id)
	switch {
	case current == nil:
		return c.store.Create(ctx, c.id, text, nil)
	case current.Certificate != nil && current.Certificate.SecretName != c.wanted.SecretName:
		return controllers.Problemf("DuplicateName",
			"the listener on --signer-address needs the name %s, which a user has taken; rename that", c.id)
	case current.SpecHash != names.Hash(text):
		return c.store.Rewrite(ctx, current, text, nil)
	}
	return nil
}
