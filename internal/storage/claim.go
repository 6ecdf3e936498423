package storage

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/pkg/controllers"
)

// Adoptable reports whether someone who can write obj has handed it to certlet.
func Adoptable(obj metav1.Object) bool {
	return strings.EqualFold(strings.TrimSpace(obj.GetAnnotations()[names.AdoptAnnotation]), "true")
}

// AdoptCommand is what to type to make an object Adoptable.
func AdoptCommand(kind string, obj metav1.Object) string {
	command := fmt.Sprintf("kubectl annotate -n %s %s %s %s=true", obj.GetNamespace(),
		strings.ToLower(kind), obj.GetName(), names.AdoptAnnotation)
	if _, set := obj.GetAnnotations()[names.AdoptAnnotation]; set {
		command += " --overwrite"
	}
	return command
}

// Claim is an object's request to write keys.
type Claim struct {
	Owner objects.ID
	Keys  []string
	// Wants reports whether another owner still has a use for the target.
	Wants func(objects.ID) bool
	// Inherited means that cert-manager made the target for the same purpose.
	Inherited bool
}

// CheckSecret returns why the claim on secret, which may be nil, is refused.
func (c Claim) CheckSecret(secret *corev1.Secret) error {
	if secret == nil {
		return nil
	}
	if secret.Type != corev1.SecretTypeOpaque && secret.Type != corev1.SecretTypeTLS {
		return controllers.Problemf("TargetNotOurs", "Secret %s has the type %s, which serves another purpose; choose another name",
			secret.Name, secret.Type)
	}
	return c.check("Secret", secret, secret.Immutable, func(key string) bool { return len(secret.Data[key]) > 0 })
}

// CheckConfigMap returns why the claim on cm, which may be nil, is refused.
func (c Claim) CheckConfigMap(cm *corev1.ConfigMap) error {
	if cm == nil {
		return nil
	}
	return c.check("ConfigMap", cm, cm.Immutable, func(key string) bool { return len(cm.Data[key])+len(cm.BinaryData[key]) > 0 })
}

func (c Claim) check(kind string, target metav1.Object, immutable *bool, filled func(key string) bool) error {
	owners := Owners(target)
	for _, key := range c.Keys {
		owner, claimed := owners[key]
		inherited := !claimed && c.Inherited
		switch {
		case owner == c.Owner:
			// The key is the claimant's already.
		case claimed && c.Wants != nil && c.Wants(owner):
			return controllers.Problemf("TargetInUse", "%s already writes %s in %s %s; choose another name, or delete that %s",
				owner, key, kind, target.GetName(), owner.Kind)
		case owner.Kind == c.Owner.Kind || inherited || !filled(key) || Adoptable(target):
			// The key is free: its last writer had the same purpose, or it is empty, or the user has handed it over.
		case target.GetLabels()[names.ManagedLabel] != "" && len(owners) == 0:
			return controllers.Problemf("TargetNotOurs", "%s %s lacks the annotation %s, so certlet cannot tell whether it wrote %s, "+
				"and left it untouched; see that no admission webhook, policy or other writer removes that, and then: %s",
				kind, target.GetName(), names.KeysAnnotation, key, AdoptCommand(kind, target))
		default:
			return controllers.Problemf("TargetNotOurs",
				"%s %s holds a %s that certlet did not write for a %s, and was left untouched; choose another name, or let certlet overwrite it: %s",
				kind, target.GetName(), key, c.Owner.Kind, AdoptCommand(kind, target))
		}
	}
	if immutable != nil && *immutable {
		return controllers.Problemf("TargetImmutable", "%s %s is immutable, so certlet cannot keep it current; delete it, or choose another name",
			kind, target.GetName())
	}
	return nil
}
