package certificates

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
)

// isGuarded reports whether a policy is in force on the Certificate's Secret, or the API server trusts its CA for clients.
func (c *controller) isGuarded(ctx context.Context, obj *objects.Object, found content) (bool, error) {
	// The look-up parses the Secret, which is not worth it for every leaf.
	hasPolicy := found.secret != nil && metav1.HasAnnotation(found.secret.ObjectMeta, names.PolicyAnnotation)
	if !obj.Certificate.IsCA && !hasPolicy {
		return false, nil
	}
	if root := found.stored; root.IsRoot() {
		if isClientCA, err := c.gate.IsClientCA(ctx, root.History.Roots(root.Cert)); isClientCA || err != nil {
			return isClientCA, err
		}
	}
	return c.gate.Policies().Guards(ctx, obj.Certificate.SecretName)
}

// isAdopted reports whether the Secret has the annotation certlet.io/adopt, which lifts the checks in this file.
func (s state) isAdopted() bool { return s.secret != nil && storage.Adoptable(s.secret) }

// adoptCommand returns the commands that annotate the Secret with certlet.io/adopt, and create it first if it is missing.
func (s state) adoptCommand(namespace string) string {
	if s.secret != nil {
		return storage.AdoptCommand("Secret", s.secret)
	}
	missing := &metav1.ObjectMeta{Namespace: namespace, Name: s.spec.SecretName}
	return fmt.Sprintf("kubectl create -n %s secret generic %s, and %s", namespace, missing.Name, storage.AdoptCommand("Secret", missing))
}

// checkGuards returns a Problem if a certificate from the state's Issuer would get round a policy.
func (c *controller) checkGuards(ctx context.Context, obj *objects.Object, s state) error {
	if s.isAdopted() {
		return nil
	}
	if err := c.checkStaysRestricted(ctx, obj, s); err != nil {
		return err
	}
	return c.checkRefill(ctx, obj, s)
}

// checkStaysRestricted refuses to move a Secret from an Issuer whose policy restricts this namespace to an Issuer with no such policy.
func (c *controller) checkStaysRestricted(ctx context.Context, obj *objects.Object, s state) error {
	// A missing Secret counts as belonging to the Issuer in issuerRef. Otherwise deleting it would allow an unguarded fallback.
	before := cmp.Or(s.stored.Annotations[names.IssuerNameAnnotation], s.spec.IssuerRef.Name)
	if before == s.issuerName {
		return nil
	}
	wasRestricted, err := c.gate.Policies().Restricted(ctx, before)
	if err != nil || !wasRestricted {
		return err
	}
	staysRestricted, err := c.gate.Policies().Restricted(ctx, s.issuerName)
	if err != nil || staysRestricted {
		return err
	}
	return controllers.Problemf(policy.Denied, "Secret %s belongs to Issuer %s, which has a policy, and Issuer %s has none that restricts "+
		"this namespace; give that such a policy, choose another secretName, or allow the move: %s",
		s.spec.SecretName, before, s.issuerName, s.adoptCommand(obj.Namespace))
}

// checkRefill applies to a Secret whose CA is missing or has expired. If the Secret or an Issuer that uses it is guarded, the next
// CA must come from the same Issuer as the last CA. Otherwise whoever edits the spec could choose the guarded Issuer's root.
func (c *controller) checkRefill(ctx context.Context, obj *objects.Object, s state) error {
	if !s.spec.IsCA || (s.stored.Pair != nil && s.now.Before(s.stored.Cert.NotAfter)) {
		return nil
	}
	held := c.book.HeldBy(ctx, s.spec.SecretName)
	if len(held) == 0 {
		return nil
	}
	last := held[0]
	staysRoot := last.IsRoot() && last.Made && s.issuer.Signer() == storage.SelfSigned
	keepsParent := slices.ContainsFunc(last.Terms, func(term trust.Term) bool { return term.Parent == s.issuerName })
	if staysRoot || keepsParent {
		return nil
	}
	if guarded, err := c.gate.Policies().ProtectsUserOf(ctx, s.spec.SecretName, last); err != nil || (!guarded && !s.guarded) {
		return err
	}
	return controllers.Problemf("SecretIsCA", "Secret %s is guarded, and its last CA did not come from Issuer %s; put that CA back, "+
		"choose another secretName, or allow the change: %s", s.spec.SecretName, s.issuerName, s.adoptCommand(obj.Namespace))
}

// freezesExtras reports whether the spec may not change the Secret's labels, annotations or output formats. This protects a guarded
// CA, because a label or an annotation could make another tool copy its key.
func (s state) freezesExtras() bool { return s.guarded && s.spec.IsCA && !s.isAdopted() }

func frozen(field string, secret *corev1.Secret, namespace string) error {
	named := &metav1.ObjectMeta{Namespace: namespace, Name: secret.Name, Annotations: secret.Annotations}
	return controllers.Problemf("SecretIsCA", "the change to %s was not applied, since Secret %s holds a guarded CA; "+
		"undo it, or allow it: %s", field, secret.Name, storage.AdoptCommand("Secret", named))
}

// applyTemplateIfSame is applyTemplate for a Secret whose extras are frozen.
func applyTemplateIfSame(secret *corev1.Secret, template *spec.Metadata, namespace string) error {
	changed := secret.DeepCopy()
	if err := applyTemplate(changed, template); err != nil {
		return err
	}
	if !maps.Equal(changed.Labels, secret.Labels) || !maps.Equal(changed.Annotations, secret.Annotations) {
		return frozen("secretTemplate", secret, namespace)
	}
	return nil
}

// dropNewOutputs removes from data each keystore and output format that the Secret does not have yet. It reports whether it
// removed any.
func (s state) dropNewOutputs(data storage.Data) (dropped bool) {
	basic := []string{corev1.TLSPrivateKeyKey, corev1.TLSCertKey, names.CAKey, names.HistoryKey, names.PreviousKeysKey}
	for key, value := range data {
		isNew := len(value) > 0 && (s.secret == nil || len(s.secret.Data[key]) == 0)
		if isNew && !slices.Contains(basic, key) {
			delete(data, key)
			dropped = true
		}
	}
	return dropped
}
