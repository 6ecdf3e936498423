package tenant

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/trust"
)

// fieldManager is not names.FieldManager, because backup and purge take what has that manager for the daemon's own work.
const fieldManager = "certlet-tenant"

// credential is a Secret or a ServiceAccount, and the policy that is in force on it.
type credential struct {
	// source is in the form Secret/corp.
	source string
	// version is "" if the credential does not exist.
	version string
	// text is "" if there is no policy.
	text  string
	rules []spec.PolicyRule
}

func (c credential) hasPolicy() bool { return c.text != "" }

func (c credential) rulesFor(tenant string) []spec.PolicyRule {
	return slices.DeleteFunc(slices.Clone(c.rules), func(rule spec.PolicyRule) bool { return !policy.Lists(rule, tenant) })
}

// credentials are those of one Issuer.
type credentials struct {
	// guarded have a policy, and each of them must list a tenant.
	guarded []credential
	// home is where a first policy goes.
	home credential
	// inherited names the credentials of the CAs above, which know nothing of tenants.
	inherited []string
}

func (all credentials) lists(tenant string) bool {
	return len(all.guarded) > 0 && !slices.ContainsFunc(all.guarded, func(c credential) bool { return len(c.rulesFor(tenant)) == 0 })
}

func readCredentials(ctx context.Context, n *status.Namespace, issuer *objects.Object) (credentials, error) {
	book, err := n.Book(ctx)
	if err != nil {
		return credentials{}, err
	}
	return credentialsIn(ctx, n, book, issuer)
}

func credentialsIn(ctx context.Context, n *status.Namespace, book *trust.Book, issuer *objects.Object) (all credentials, _ error) {
	sources := slices.Compact(slices.Sorted(slices.Values(issuer.Issuer.Credentials().Sources())))
	// Whoever writes ConfigMaps can point a spec at any Secret, and must not choose which policy an admin then edits.
	bound, isBound := book.Bindings.Get(ctx, trust.Binding{Subject: issuer.ID.String()})
	if isBound && !slices.Equal(bound.Credentials, sources) {
		return all, fmt.Errorf("the spec of %s names other credentials than the Issuer has used; see why with: certlet status %[1]s", issuer.ID)
	}

	// A policy follows a CA's key into another Secret.
	if present, _ := book.Tenures(ctx, issuer.ID.Name).Present(); issuer.Issuer.CA != nil && present.CA.Certificate.Certificate != nil {
		sources = append(sources, book.GuardsOver(ctx, []string{pki.KeyFingerprint(present.CA.Certificate.PublicKey)})...)
	}
	for _, source := range slices.Compact(slices.Sorted(slices.Values(sources))) {
		found, err := readCredential(ctx, n, book, source)
		if err != nil {
			return all, err
		}
		if found.hasPolicy() {
			all.guarded = append(all.guarded, found)
		}
		if source == homeOf(issuer.Issuer) {
			all.home = found
		}
	}
	all.inherited = slices.DeleteFunc(slices.Clone(bound.Inherited), func(source string) bool { return slices.Contains(sources, source) })
	return all, nil
}

// homeOf returns the credential for an Issuer's first policy, or "". A DNS credential is not chosen, since other Issuers often share it.
func homeOf(issuer *spec.Issuer) string {
	if vault := issuer.VaultConnection(); vault != nil {
		return cmp.Or(vault.Credentials().Sources()...)
	}
	return "Secret/" + issuer.KeySecret()
}

func readCredential(ctx context.Context, n *status.Namespace, book *trust.Book, source string) (credential, error) {
	resource, name := splitSource(source)
	meta, err := n.Metadata(corev1.SchemeGroupVersion.WithResource(resource)).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		meta = new(metav1.PartialObjectMetadata)
	} else if err != nil {
		return credential{}, err
	}
	// This also refuses a misspelt annotation, which must not be taken for no policy.
	if _, err := policy.Read(source, meta.Annotations, n.PolicyScope()); err != nil {
		return credential{}, err
	}

	found := credential{source: source, version: meta.ResourceVersion}
	recorded, _ := book.Guards.Get(ctx, trust.Guard{Credential: source})
	text, exists := policyInForce(meta.Annotations, recorded)
	if !exists || policy.Lifts(text) {
		return found, nil
	}
	found.text = text
	if found.rules, err = spec.ParsePolicy(text); err != nil {
		return credential{}, fmt.Errorf("the last policy on %s cannot be read, so set the annotation %s anew: %w",
			source, names.PolicyAnnotation, err)
	}
	return found, nil
}

// policyInForce chooses as the daemon does. A policy outlasts its annotation, and a live policy stands before one from a backup.
func policyInForce(annotations map[string]string, recorded trust.Guard) (text string, exists bool) {
	if text, isStated := annotations[names.PolicyAnnotation]; isStated {
		return text, true
	}
	if text, isRestored := annotations[names.RestoredPolicyAnnotation]; isRestored && recorded.Since.IsZero() {
		return text, true
	}
	return recorded.Policy, recorded.Stated
}

// splitSource turns Secret/corp into secrets and corp.
func splitSource(source string) (resource, name string) {
	kind, name, _ := strings.Cut(source, "/")
	return strings.ToLower(kind) + "s", name
}

// change is a new policy for a credential.
type change struct {
	credential
	// newText is "" if the policy stays as it is.
	newText string
	done    []string
}

func cannotEdit(target credential, why error) error {
	return fmt.Errorf("nothing was changed; edit the annotation %s of %s yourself, since %w", names.PolicyAnnotation, target.source, why)
}

// write stores each change, provided that no one has written its credential since it was read.
func write(ctx context.Context, n *status.Namespace, changes []change) (done []string, _ error) {
	for _, c := range changes {
		if c.newText != "" && c.version == "" {
			return nil, fmt.Errorf("nothing was changed, since the policy belongs on %s, and there is none; see why with: certlet status",
				cmp.Or(c.source, "a Secret or ServiceAccount of the Issuer"))
		}
	}
	for _, c := range changes {
		if err := c.store(ctx, n); err != nil {
			return done, fmt.Errorf("writing the policy on %s: %w", c.source, err)
		}
		done = append(done, c.done...)
	}
	return done, nil
}

func (c change) store(ctx context.Context, n *status.Namespace) error {
	if c.newText == "" {
		return nil
	}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: c.version, Annotations: map[string]string{names.PolicyAnnotation: c.newText},
	}})
	if err != nil {
		return err
	}
	resource, name := splitSource(c.source)
	client := n.Metadata(corev1.SchemeGroupVersion.WithResource(resource))
	_, err = client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return err
}
