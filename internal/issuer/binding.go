package issuer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
)

// CredentialChanged is the reason of the Problem for a guarded Issuer whose spec names another credential than before.
const CredentialChanged = "CredentialChanged"

func subjectOf(issuer string) string { return objects.ID{Kind: objects.Issuer, Name: issuer}.String() }

// bindingOf returns what an Issuer's spec asks to use.
func (p *Policies) bindingOf(obj *objects.Object) trust.Binding {
	credentials := slices.Compact(slices.Sorted(slices.Values(p.credentialsOf(obj.Issuer))))
	binding := trust.Binding{Subject: subjectOf(obj.ID.Name), Type: obj.Issuer.Type(), Credentials: credentials}
	if remote := obj.Issuer.Remote; remote != nil {
		// The roots say who the signer is. Its address may change.
		binding.Server = names.Hash(pki.EncodeCertificates(pki.Canonical(remote.Roots())...)) + " " + remote.Issuer
	}
	if vault := obj.Issuer.Vault; vault != nil {
		// One login can reach several CAs. The server is bound by certlet.io/send-to.
		binding.Server = strings.Trim(vault.Namespace, "/") + " " + vault.Mount()
	}
	return binding
}

// isSameSigner reports whether two Bindings have the same type of Issuer, and the same signer or mount in Vault.
func isSameSigner(a, b trust.Binding) bool { return a.Type == b.Type && a.Server == b.Server }

func isSameBinding(a, b trust.Binding) bool {
	return isSameSigner(a, b) && slices.Equal(a.Credentials, b.Credentials)
}

// boundTo returns what an Issuer was last allowed to use. If that record is missing, it goes by the records of the Issuer's CA.
func (p *Policies) boundTo(ctx context.Context, name string) (trust.Binding, bool) {
	bound, found := p.book.Bindings.Get(ctx, trust.Binding{Subject: subjectOf(name)})
	if found {
		return bound, true
	}
	bound.Type = "ca"
	present, _ := p.book.Tenures(ctx, name).Present()
	for _, secret := range present.CA.Secrets {
		bound.Credentials = append(bound.Credentials, secretSource(secret))
	}
	if len(bound.Credentials) == 0 && name == records.BuiltinCA {
		bound.Credentials = []string{secretSource(records.BuiltinCA)}
	}
	return bound, len(bound.Credentials) > 0
}

// checkBinding returns a Problem if a guarded Issuer's spec names other credentials than before, unless the new credentials allow that
// in their annotation certlet.io/replaces. If the change needed such consent, it returns the credentials that gave it.
func (p *Policies) checkBinding(ctx context.Context, obj *objects.Object) (consents []string, _ error) {
	name := obj.ID.Name
	wanted := p.bindingOf(obj)
	bound, found := p.boundTo(ctx, name)
	if !found || isSameBinding(bound, wanted) {
		return nil, nil
	}

	protected, err := p.Protects(ctx, bound)
	if err != nil || !protected {
		return nil, err
	}
	if harmless, err := p.isHarmless(ctx, obj, bound, wanted); err != nil || harmless {
		return nil, err
	}

	asked := slices.DeleteFunc(slices.Clone(wanted.Credentials), func(c string) bool { return slices.Contains(bound.Credentials, c) })
	if len(asked) == 0 {
		asked = wanted.Credentials[:min(len(wanted.Credentials), 1)]
	}
	for _, source := range asked {
		found := p.read(ctx, source)
		if found.err != nil && controllers.AsProblem(found.err) == nil {
			return nil, found.err
		}
		usedVersion, wasUsed := bound.UsedConsents[source]
		if !slices.Contains(found.replaces, name) || (wasUsed && usedVersion == found.version) {
			return nil, p.refuseChange(name, bound, source)
		}
	}
	if len(asked) == 0 {
		return nil, p.refuseChange(name, bound, "")
	}
	return asked, nil
}

// refuseChange is the Problem of checkBinding. source is the credential that lacks the annotation, or "" if the spec names none.
func (p *Policies) refuseChange(name string, bound trust.Binding, source string) error {
	before := strings.Join(bound.Credentials, " and ")
	if source == "" {
		return controllers.Problemf(CredentialChanged, "Issuer %s is guarded, and its spec no longer names %s, nor any credential "+
			"on which %s could allow that; undo the change, or use another name for the new Issuer", name, before, names.ReplacesAnnotation)
	}
	change := "now names " + source + " in place of " + before
	if slices.Contains(bound.Credentials, source) {
		change = "has another type, signer, mount or set of credentials than before"
	}
	remedy := p.annotateCommand(source, names.ReplacesAnnotation, name)
	if bound.UsedConsents[source] != "" {
		remedy = "remove the annotation if it is still there, and run " + remedy
	}
	return controllers.Problemf(CredentialChanged, "Issuer %s is guarded, and its spec %s, so it signs nothing and publishes no new root; "+
		"undo the change or, if it is meant: %s", name, change, remedy)
}

// Protects reports whether the Issuer of a Binding needs consent to change its credentials. That is true of the built-in Issuer, of
// the Issuer that signs for pods, and of any Issuer with a policy. It is also true of an Issuer above a CA with a policy, because the
// Issuer decides which roots that CA has.
func (p *Policies) Protects(ctx context.Context, bound trust.Binding) (bool, error) {
	name := objects.ParseID(bound.Subject, objects.Issuer).Name
	if name == records.BuiltinCA || name == p.env.Pods.Issuer {
		return true, nil
	}
	credentials := slices.Concat(bound.Credentials, bound.Inherited)
	for _, secret := range p.signedBy(ctx, name) {
		credentials = append(credentials, secretSource(secret.Name))
	}
	for _, secret := range p.book.SecretsBelow(ctx, name) {
		credentials = append(credentials, secretSource(secret))
	}
	return p.anyInForce(ctx, credentials)
}

// ProtectsUserOf reports whether Protects holds for an Issuer that has signed with a CA, and is still bound to its Secret.
func (p *Policies) ProtectsUserOf(ctx context.Context, secret string, ca trust.CA) (bool, error) {
	for _, term := range ca.Terms {
		bound, _ := p.boundTo(ctx, term.Issuer)
		if !slices.Contains(bound.Credentials, secretSource(secret)) {
			continue
		}
		if protects, err := p.Protects(ctx, bound); protects || err != nil {
			return protects, err
		}
	}
	return false, nil
}

// issuerOfCA returns the Issuer that signed the certificate in a Secret, if that has a policy. It suits an index.
func issuerOfCA(secret *corev1.Secret) []string {
	issuer := secret.Annotations[names.IssuerNameAnnotation]
	isRoot := storage.Signer(secret.Annotations[names.SignerAnnotation]) == storage.SelfSigned
	if issuer == "" || isRoot || !metav1.HasAnnotation(secret.ObjectMeta, names.PolicyAnnotation) {
		return nil
	}
	return []string{issuer}
}

// isHarmless reports whether a change of credentials can bring neither another CA nor a weaker policy.
func (p *Policies) isHarmless(ctx context.Context, obj *objects.Object, bound, wanted trust.Binding) (bool, error) {
	if !isSameSigner(bound, wanted) {
		return false, nil
	}
	if obj.Issuer.CA != nil {
		return p.keepsItsKey(ctx, obj, bound)
	}

	// The other credentials of an ACME Issuer only answer challenges. Those without a policy may come and go.
	keepsAccount := obj.Issuer.ACME != nil && slices.Contains(bound.Credentials, secretSource(obj.Issuer.KeySecret()))
	if !keepsAccount {
		return false, nil
	}
	removed := slices.DeleteFunc(slices.Clone(bound.Credentials), func(c string) bool { return slices.Contains(wanted.Credentials, c) })
	losesPolicy, err := p.anyInForce(ctx, removed)
	return !losesPolicy, err
}

// keepsItsKey reports whether a ca Issuer's Secret holds the CA that the Issuer has had. A policy follows such a key.
func (p *Policies) keepsItsKey(ctx context.Context, obj *objects.Object, bound trust.Binding) (bool, error) {
	source := secretSource(obj.Issuer.CASecret())
	isFromRecords := bound.Since.IsZero()
	if isFromRecords && slices.Contains(bound.Credentials, source) {
		return true, nil
	}
	found := p.read(ctx, source)
	// With a key in Vault the policy is on the login, which does not follow the key.
	if len(found.cas) == 0 || (!found.hasKey && !isFromRecords) {
		return false, nil
	}

	present, _ := p.book.Tenures(ctx, obj.ID.Name).Present()
	if before := present.CA.Certificate.Certificate; before != nil {
		return !present.CA.InVault && pki.SameKey(before.PublicKey, found.cas[0].PublicKey), nil
	}
	published, err := p.book.PublishedCA(ctx, obj.ID.Name)
	return published == pki.ID(found.cas[0]), err
}

// bind records what an Issuer uses, unless checkBinding refuses it, and then uses up the consent that allowed the change.
func (p *Policies) bind(ctx context.Context, obj *objects.Object, report *objects.Report) error {
	consents, err := p.checkBinding(ctx, obj)
	if err != nil {
		return err
	}
	wanted := p.bindingOf(obj)
	stored, found := p.book.Bindings.Get(ctx, trust.Binding{Subject: wanted.Subject})
	if !found && len(wanted.Credentials) == 0 {
		return nil
	}

	for _, source := range p.Sources(ctx, obj.Issuer) {
		if source != "" && !slices.Contains(wanted.Credentials, source) {
			wanted.Inherited = append(wanted.Inherited, source)
		}
	}
	isSame := found && isSameBinding(stored, wanted)
	if isSame {
		// The Secret that shows what a CA inherits may be gone for a while.
		wanted.Inherited = append(wanted.Inherited, stored.Inherited...)
	}
	wanted.Inherited = slices.Compact(slices.Sorted(slices.Values(wanted.Inherited)))

	if !isSame || !slices.Equal(stored.Inherited, wanted.Inherited) {
		wanted.Since = trust.After(p.env.Clock.Now(), stored.Since)
		wanted.UsedConsents = p.withConsents(ctx, stored.UsedConsents, consents)
		if err := p.book.Bindings.AddOrLearn(ctx, daemon.AsLeader, wanted); err != nil {
			return err
		}
	}
	if len(consents) > 0 {
		report.Event(ctx, "CredentialReplaced", fmt.Sprintf("now uses %s, as its annotation %s allows", consents[0], names.ReplacesAnnotation))
	}
	// A consent on a Secret that the Issuer already uses has been used, even if a crash came before its removal.
	return p.removeConsents(ctx, obj.ID.Name, wanted.Credentials)
}

// withConsents returns a copy of used that also has the resource version of each ServiceAccount in consents. certlet cannot remove a
// ServiceAccount's annotation, so the version keeps the same consent from being used twice.
func (p *Policies) withConsents(ctx context.Context, used map[string]string, consents []string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, used)
	for _, source := range consents {
		if isAccount(source) {
			all[source] = p.read(ctx, source).version
		}
	}
	if len(all) == 0 {
		return nil
	}
	return all
}

// removeConsents takes an Issuer's name out of certlet.io/replaces on each of these Secrets, so that it allows no second change.
func (p *Policies) removeConsents(ctx context.Context, issuer string, consents []string) error {
	for _, source := range consents {
		name, isSecret := secretIn(source)
		if !isSecret || !slices.Contains(p.read(ctx, source).replaces, issuer) {
			continue
		}
		secret, err := p.env.Secrets.Get(ctx, name)
		if secret == nil {
			return err
		}

		secret = secret.DeepCopy()
		others := slices.DeleteFunc(issuersIn(secret.Annotations[names.ReplacesAnnotation]), func(other string) bool { return other == issuer })
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, names.ReplacesAnnotation, strings.Join(others, ","))
		if len(others) == 0 {
			delete(secret.Annotations, names.ReplacesAnnotation)
		}
		if err := p.env.Secrets.Edit(ctx, secret); err != nil {
			return err
		}
	}
	return nil
}

// Restricted reports whether a policy limits what the named Issuer signs for this namespace, or did when the Issuer's spec was last
// accepted. A policy that cannot be read counts. A policy with an unrestricted rule does not, since it limits only tenants.
func (p *Policies) Restricted(ctx context.Context, name string) (bool, error) {
	bound, _ := p.boundTo(ctx, name)
	credentials := slices.Concat(bound.Credentials, bound.Inherited)
	if obj, _ := Lookup(ctx, p.env.Objects, name); obj != nil {
		credentials = append(credentials, p.credentialsOf(obj.Issuer)...)
	}
	for _, g := range p.guards(ctx, credentials) {
		if g.policy != nil && !g.policy.Restricts() {
			continue
		}
		if inForce, err := g.inForce(); inForce || err != nil {
			return inForce, err
		}
	}
	return false, nil
}
