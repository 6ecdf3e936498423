package issuer

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// The Role cannot watch ServiceAccounts. So what one says is cached briefly, and each sync that reads it runs again later.
const (
	accountCacheTime = 2 * time.Second
	// accountRecheckPolls is how soon such a sync runs again, in poll periods.
	accountRecheckPolls = 2
)

// credential is what a Secret or a ServiceAccount says about policies. It is the zero value if there is no such Secret.
type credential struct {
	version string
	// stated means that it has the annotation certlet.io/policy, whose value is text.
	stated bool
	text   string
	policy *policy.Policy
	// err is why its policy is not known.
	err error
	// restored is the policy that a backup has brought, or nil.
	restored *string
	// replaces are the Issuers that may name it in place of another credential.
	replaces []string

	// inherits lists the credentials whose policies applied when its CA was signed.
	inherits []string
	// cas are its CA, if it has one, and that CA's previous roots. hasKey means that it also has the CA's private key.
	cas    []*x509.Certificate
	hasKey bool
	// ownKey and keysAbove identify that CA and the CAs above it, in the form that Book.GuardsOver takes.
	ownKey, keysAbove []string
}

func secretSource(name string) string  { return "Secret/" + name }
func accountSource(name string) string { return "ServiceAccount/" + name }

// secretIn is the reverse of secretSource. It returns false for a ServiceAccount.
func secretIn(source string) (name string, isSecret bool) {
	return strings.CutPrefix(source, "Secret/")
}

func isAccount(source string) bool { return strings.HasPrefix(source, "ServiceAccount/") }

func (p *Policies) readAnnotations(source string, obj metav1.Object) credential {
	annotations := obj.GetAnnotations()
	c := credential{
		version:  obj.GetResourceVersion(),
		inherits: strings.Fields(annotations[names.PolicyFromAnnotation]),
		replaces: issuersIn(annotations[names.ReplacesAnnotation]),
	}
	c.text, c.stated = annotations[names.PolicyAnnotation]
	c.policy, c.err = policy.Read(source, annotations, p.scope)
	if text, found := annotations[names.RestoredPolicyAnnotation]; found {
		c.restored = &text
	}
	return c
}

// issuersIn returns the names in the value of certlet.io/replaces. They may be spelt as on the command line.
func issuersIn(text string) (issuers []string) {
	for word := range strings.FieldsSeq(strings.ReplaceAll(strings.ToLower(text), ",", " ")) {
		issuers = append(issuers, objects.ParseID(word, objects.Issuer).Name)
	}
	return issuers
}

func (p *Policies) readSecret(secret *corev1.Secret) (credential, error) {
	c := p.readAnnotations(secretSource(secret.Name), secret)
	ca, err := storage.ReadCA(secret)
	c.hasKey = err == nil
	if !c.hasKey {
		ca, err = storage.ReadKeylessCA(secret)
	}
	if err != nil {
		// Most credentials are no CA.
		return c, nil
	}

	c.cas = ca.History.Roots(ca.Cert)
	c.ownKey = []string{pki.KeyFingerprint(ca.Cert.PublicKey)}
	above := sets.New[string]()
	for _, cert := range ca.Authorities() {
		above.Insert(pki.KeyFingerprint(cert.PublicKey))
		if !bytes.Equal(cert.AuthorityKeyId, cert.SubjectKeyId) {
			// The Secret need not hold the CA that signed the top of its chain.
			above.Insert(hex.EncodeToString(cert.AuthorityKeyId))
		}
	}
	c.keysAbove = sets.List(above.Delete("", c.ownKey[0]))
	return c, nil
}

// read returns what a credential says now.
func (p *Policies) read(ctx context.Context, source string) credential {
	kind, name, _ := strings.Cut(source, "/")
	if kind != "Secret" {
		return p.readAccount(ctx, name)
	}
	found, err := p.secrets.Get(ctx, name)
	if err != nil {
		return credential{err: err}
	}
	return found
}

func (p *Policies) readAccount(ctx context.Context, name string) credential {
	// certlet gets no token for a ServiceAccount that is not allowed, and may not read it.
	if !p.env.Accounts.Allows(name) {
		return credential{}
	}
	controllers.WakeAt(ctx, p.env.Clock.Now().Add(accountRecheckPolls*p.env.PollPeriod))
	if known, ok := p.accounts.Get(name); ok {
		return known.(credential)
	}

	account, err := p.env.Accounts.Get(ctx, name)
	if apierrors.IsNotFound(err) {
		// A login can outlast its ServiceAccount. The Issuer must not sign then, since the policy is unknown.
		err = controllers.Problemf("CredentialNotFound", "there is no ServiceAccount %s; create it, or correct the Issuer", name)
	}
	if err != nil {
		return credential{err: err}
	}
	found := p.readAnnotations(accountSource(name), account)
	if found.stated {
		p.see(accountSource(name), found.text)
	}
	p.accounts.Add(name, found, accountCacheTime)
	return found
}

// annotateCommand is what to type to set an annotation on a credential.
func (p *Policies) annotateCommand(source, key, value string) string {
	kind, name, _ := strings.Cut(source, "/")
	return fmt.Sprintf("kubectl annotate --overwrite -n %s %s %s %s=%s", p.env.Namespace, strings.ToLower(kind), name, key, value)
}
