// Package backup gathers manifests from which kubectl apply restores certlet's work, in any namespace.
package backup

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

// Backup holds the manifests that restore one namespace.
type Backup struct {
	// Notes tell the user what a restore needs besides the manifests.
	Notes []string
	items []item
	keys  *keys
}

type manifest interface {
	metav1.Object
	runtime.Object
}

type item struct {
	manifest
	stage stage
}

// Manifests returns the manifests in the order in which they must be applied.
func (b *Backup) Manifests() (all []runtime.Object) {
	slices.SortStableFunc(b.items, func(a, b item) int { return cmp.Compare(a.stage, b.stage) })
	for _, item := range b.items {
		all = append(all, item.manifest)
	}
	return all
}

func (b *Backup) notef(format string, args ...any) {
	b.Notes = append(b.Notes, fmt.Sprintf(format, args...))
}

// Take makes a backup of a namespace. It fails unless it could read everything that belongs in the backup.
func Take(ctx context.Context, n *status.Namespace) (*Backup, error) {
	all, err := n.Objects(ctx)
	if err != nil {
		return nil, err
	}

	b := new(Backup)
	used := newReferences(all)
	if b.keys, err = findKeys(ctx, n, all); err != nil {
		return nil, err
	}
	if err := b.addSecrets(ctx, n, all, used); err != nil {
		return nil, err
	}
	if err := b.keys.checkComplete(ctx, all, n.Now()); err != nil {
		return nil, err
	}
	if err := b.addAccounts(ctx, n, used); err != nil {
		return nil, err
	}
	if err := b.addConfigMaps(ctx, n, all, used); err != nil {
		return nil, err
	}
	if err := b.addTheRest(ctx, n, all); err != nil {
		return nil, err
	}
	return b, nil
}

// addSecrets also adds the ServiceAccount of each token Secret to used, so it must run before addAccounts.
func (b *Backup) addSecrets(ctx context.Context, n *status.Namespace, all status.Objects, used references) error {
	absentWriters := sets.New[string]()
	err := n.EachSecret(ctx, "", func(secret *corev1.Secret) {
		isSigningKey := b.keys.visit(secret)
		if !isSigningKey && !belongsInBackup(secret, used) {
			return
		}
		b.addRequest(ctx, secret)
		b.addSecret(secret, all)

		for _, writer := range storage.Owners(secret) {
			if all[writer] == nil && !records.Reserved(secret.Name) {
				absentWriters.Insert(writer.String())
			}
		}
		if secret.Type == corev1.SecretTypeServiceAccountToken {
			used.accounts.Insert(secret.Annotations[corev1.ServiceAccountNameKey])
		}
	})
	if err != nil {
		return err
	}

	if len(absentWriters) > 0 {
		b.notef("it has the Secrets of these, which were deleted, or else are cert-manager's resources that you may not list: %s",
			pki.Summary(sets.List(absentWriters)))
	}
	return nil
}

func (b *Backup) addConfigMaps(ctx context.Context, n *status.Namespace, all status.Objects, used references) error {
	return n.EachConfigMap(ctx, "", func(cm *corev1.ConfigMap) {
		switch {
		case metav1.HasLabel(cm.ObjectMeta, names.KindLabel):
			b.addObject(cm, all)
		case used.configMaps.Has(cm.Name) || isManaged(cm):
			b.addConfigMap(cm, all)
		}
	})
}

func belongsInBackup(secret *corev1.Secret, used references) bool {
	switch ruleFor(secret) {
	case records.LeaveOut:
		return false
	case records.RestoreAsCA:
		return true
	}
	return used.secrets.Has(secret.Name) || isManaged(secret) || isCredential(secret)
}

// ruleFor returns how a backup treats any Secret, whether or not it is one of certlet's records.
func ruleFor(secret *corev1.Secret) records.BackupRule {
	if record, isRecord := records.OfSecret(secret.Name); isRecord {
		return record.Backup
	}
	return records.RestoreWithUsersData
}

func isManaged(obj metav1.Object) bool { return obj.GetLabels()[names.ManagedLabel] != "" }

// isCredential reports whether a Secret is meant for an Issuer, even if no Issuer refers to it at present.
func isCredential(secret *corev1.Secret) bool {
	return hasPolicy(secret.ObjectMeta) || metav1.HasAnnotation(secret.ObjectMeta, names.SendToAnnotation)
}

func hasPolicy(credential metav1.ObjectMeta) bool {
	return metav1.HasAnnotation(credential, names.PolicyAnnotation) || metav1.HasAnnotation(credential, names.RestoredPolicyAnnotation)
}

// addAccounts adds the ServiceAccounts that Issuers use, because their annotations hold policies.
func (b *Backup) addAccounts(ctx context.Context, n *status.Namespace, used references) error {
	if used.defaultAccount {
		all, err := n.Client.CoreV1().ServiceAccounts(n.Name).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, account := range all.Items {
			if hasPolicy(account.ObjectMeta) {
				used.accounts.Insert(account.Name)
			}
		}
		b.Notes = append(b.Notes, "a remote Issuer uses the first of --issuer-service-accounts; unless that has a policy, "+
			"it is not in the backup, so create it beside it")
	}

	for _, name := range sets.List(used.accounts) {
		account, err := n.Client.CoreV1().ServiceAccounts(n.Name).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return err
		}

		// The cluster fills these in, with names that mean nothing elsewhere.
		account.Secrets = nil
		account.ImagePullSecrets = nil
		setPolicyAside(account)
		b.add(stageAccounts, account)
	}
	return nil
}

func (b *Backup) addObject(cm *corev1.ConfigMap, all status.Objects) {
	obj := objects.FromConfigMap(cm)
	served := all[obj.ID]
	switch {
	case obj.MadeByCertlet():
		// The object is left out. A running certlet would delete it while its Service is missing, or race kubectl to create it.
	case served != nil && served.UID != cm.UID:
		b.notef("the ConfigMap %s is left out, since %s overrides it", cm.Name, served.Name)
	default:
		delete(cm.Labels, names.ReadyLabel)
		delete(cm.Annotations, names.StatusAnnotation)
		b.add(stageOfObject(obj.ID), cm)
	}
}

// addTheRest adds cert-manager's resources, and notes the objects that the backup cannot bring back by itself.
func (b *Backup) addTheRest(ctx context.Context, n *status.Namespace, all status.Objects) error {
	parents := sets.New[string]()
	for _, obj := range all.Sorted() {
		if obj.DerivedFrom != "" {
			parents.Insert(obj.DerivedFrom)
		}
		if obj.Invalid != nil {
			b.notef("%s is not valid, so certlet took each Secret whose name is a word in its spec; correct it, and back up again", obj.ID)
		}
		if obj.CertManagers {
			resource, err := n.CertManagerResource(ctx, obj)
			if err != nil {
				return err
			}
			b.add(stageOfObject(obj.ID), resource)
		}
	}

	if len(parents) > 0 {
		b.notef("it has the certificates of these, but not their manifests; apply those after it: %s", pki.Summary(sets.List(parents)))
	}
	return nil
}
