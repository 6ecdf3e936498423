package convert

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
)

const ifPatch = "if this is a patch, convert what kustomize builds, since no patch reaches into data.spec"

// newProfile ends the note on a PKCS#12 store with no profile, for which cert-manager and trust-manager use RC2.
const newProfile = "Modern2023; if an old program needs 40-bit RC2, set profile: LegacyRC2"

func (c *Converter) certificate(obj documents.Node) (Result, error) {
	id := objects.ID{Kind: objects.Certificate, Name: obj.Get("metadata", "name").Text()}
	spec := obj.Get("spec")
	ref := spec.Get("issuerRef")

	result, _, err := toConfigMap(obj, id, obj.Namespace(), spec)
	if err != nil {
		mayBePatch := spec.Get("secretName").Node == nil || ref.Node == nil
		if mayBePatch {
			return Result{}, fmt.Errorf("%w; %s", err, ifPatch)
		}
		return Result{}, err
	}

	if store := spec.Get("keystores", "pkcs12"); store.Get("create").Text() == "true" && store.Get("profile").Text() == "" {
		result.notef("keystores.pkcs12 has no profile, so from the next renewal it is %s", newProfile)
	}
	if ref.Node == nil {
		result.notef("it has no issuerRef, so the built-in CA %s signs it; %s", records.BuiltinCA, ifPatch)
		return result, nil
	}
	err = c.checkReference(&result, obj, ref.Get("kind").Text(), ref.Get("name").Text())
	return result, err
}

func (c *Converter) issuer(obj documents.Node) (Result, error) {
	id := objects.ID{Kind: objects.Issuer, Name: obj.Get("metadata", "name").Text()}
	wasCluster := obj.Get("kind").Text() == clusterIssuerKind
	namespace := obj.Namespace()
	if wasCluster {
		// The API server ignores the namespace of a ClusterIssuer.
		namespace = c.Namespace
	}

	spec := obj.Get("spec").Clone()
	parentNotes := c.addParentRefs(id.Name, spec)
	result, parsed, err := toConfigMap(obj, id, namespace, spec)
	if err != nil {
		if isPartialIssuer(spec) {
			return Result{}, fmt.Errorf("%w; %s", err, ifPatch)
		}
		return Result{}, err
	}

	hasBothKinds := c.has(issuerKind, id.Name, namespace) && c.has(clusterIssuerKind, id.Name, namespace)
	if hasBothKinds && c.Signer.Server == "" {
		return Result{}, errors.New("an Issuer and a ClusterIssuer have this name, and would become one; rename either")
	}

	result.Notes = append(result.Notes, parentNotes...)
	result.noteACMESettings(spec)
	if wasCluster {
		result.noteSecretsToCopy(spec)
	}

	if parsed.Issuer == nil {
		result.notef("once its variables are substituted, convert it again, for what its credentials need")
		return result, nil
	}
	if config := parsed.Issuer.ACME; config != nil {
		if err := config.CheckTLS(); err != nil {
			result.notef("it will not be Ready, since %v", err)
		}
	}
	if wasCluster {
		result.noteMovedServiceAccount(parsed)
	}
	result.Notes = append(result.Notes, credentialNotes(parsed.Issuer)...)
	return result, nil
}

// isPartialIssuer reports whether an Issuer's spec lacks required fields, as the spec in a kustomize patch does.
func isPartialIssuer(spec documents.Node) bool {
	if spec.Node == nil {
		return true
	}
	acme := spec.Get("acme")
	return acme.Node != nil && (acme.Get("server").Node == nil || acme.Get("privateKeySecretRef").Node == nil)
}

func (r *Result) noteACMESettings(spec documents.Node) {
	if wantsNodePort(spec) {
		r.notef("its solver wants a NodePort: install certlet with " +
			"certlet manifests --http01-service-type=NodePort, or the chart's value http01ServiceType")
	}
	if spec.Get("acme", "externalAccountBinding", "keyAlgorithm").Node != nil {
		r.notef("acme.externalAccountBinding.keyAlgorithm has no effect, as in cert-manager")
	}
}

// noteSecretsToCopy is for a ClusterIssuer, whose Secrets are in cert-manager's namespace.
func (r *Result) noteSecretsToCopy(spec documents.Node) {
	if secrets := secretsOf(spec, ""); len(secrets) > 0 {
		r.notef("it is now an Issuer; before you apply it, copy these Secrets from cert-manager's namespace to yours: %s",
			strings.Join(secrets, ", "))
	}
}

// noteMovedServiceAccount is for a ClusterIssuer that logs in to Vault as a ServiceAccount in cert-manager's namespace.
func (r *Result) noteMovedServiceAccount(issuer *objects.Object) {
	vault := issuer.Issuer.VaultConnection()
	if vault == nil || vault.Auth.ServiceAccount() == nil {
		return
	}

	if vault.Auth.AWS != nil {
		r.notef("its ServiceAccount must now be in your namespace; change the IAM role's trust policy to match")
		return
	}
	r.notef("its ServiceAccount must now be in your namespace, and its token's audience is "+
		"vault://NAMESPACE/%s; change the role in Vault to match", issuer.ID.Name)
}

// addParentRefs fills in parentRefs for each Gateway solver that has none. For such a solver, cert-manager uses the Gateway
// that asks for the certificate. So does certlet, but not for the Certificates that convert writes, nor for the user's own.
func (c *Converter) addParentRefs(issuer string, spec documents.Node) (notes []string) {
	parents := c.issuers.parents[issuer]
	for i, solver := range spec.Get("acme", "solvers").Items() {
		route := solver.Get("http01", "gatewayHTTPRoute")
		if !route.IsMapping() || len(route.Get("parentRefs").Items()) > 0 {
			continue
		}
		if len(parents) == 0 {
			notes = append(notes, fmt.Sprintf("acme.solvers[%d] has no parentRefs, and this input uses it with no Gateway; "+
				"it can answer no challenge until you add the Gateway that takes HTTP on port 80", i))
			continue
		}

		var refs []documents.Node
		for _, parent := range parents {
			refs = append(refs, parent.node())
		}
		route.Set("parentRefs", documents.List(refs...))
		notes = append(notes, fmt.Sprintf("acme.solvers[%d] had no parentRefs, and now has each Gateway that this input uses it with", i))
	}
	return notes
}

// node returns the reference as an item of parentRefs.
func (p parentRef) node() documents.Node {
	ref := documents.Mapping()
	if p.kind != "" {
		ref.Set("kind", documents.Text(p.kind))
	}
	if p.namespace != "" {
		ref.Set("namespace", documents.Text(p.namespace))
	}
	ref.Set("name", documents.Text(p.name))
	return ref
}

func wantsNodePort(spec documents.Node) bool {
	for _, solver := range spec.Get("acme", "solvers").Items() {
		for _, route := range solver.Get("http01").Fields() {
			if route.Get("serviceType").Text() == string(corev1.ServiceTypeNodePort) {
				return true
			}
		}
	}
	return false
}
