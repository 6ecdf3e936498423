// Package convert turns cert-manager's manifests into certlet's.
package convert

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/cli/validate"
	"github.com/certlet/certlet/internal/diag"
)

// Result is what became of one object.
type Result struct {
	// Object has no Node if it is left out.
	Object documents.Node
	Notes  []string
}

// Converter converts the objects of one run.
type Converter struct {
	// Namespace, if set, is where ClusterIssuers go.
	Namespace string
	// issuers holds the kind that each Issuer's name came from.
	issuers map[string]string
}

// Convert returns the object as it is, along with an error, if it cannot be converted.
func (c *Converter) Convert(obj documents.Node) (Result, error) {
	group, version, _ := strings.Cut(obj.Get("apiVersion").Text(), "/")
	kind := obj.Get("kind").Text()
	var result Result
	var err error
	switch {
	case group == "trust."+certmanager.Group:
		err = errors.New("trust-manager's objects are cluster-wide; write a certlet Bundle with the same sources")
	case group == "acme."+certmanager.Group || group == certmanager.Group && kind == "CertificateRequest" && owner(obj) != "":
		return Result{Notes: []string{"left out, since it is a record of cert-manager's own work"}}, nil
	case group != certmanager.Group:
		result, err = reannotate(obj)
		result.Notes = append(result.Notes, c.needs(obj.Get("metadata", "annotations", certmanager.Group+"/cluster-issuer").Text())...)
	case version != "v1":
		err = errors.New("only cert-manager.io/v1 can be converted; bring it up to that with cmctl convert")
	case kind == "Certificate" && slices.Contains([]string{"Ingress", "Gateway"}, owner(obj)):
		return Result{Notes: []string{"left out, since certlet makes it from its " + owner(obj) + "; convert that too"}}, nil
	case kind == "Certificate" || kind == "Issuer" || kind == "ClusterIssuer":
		result, err = c.toConfigMap(obj, kind)
	default:
		err = errors.New("certlet has no such kind; write a Certificate instead")
	}
	if err != nil {
		return Result{Object: obj}, err
	}
	return result, nil
}

// needs returns a note if an object refers to a ClusterIssuer that has not been converted so far.
func (c *Converter) needs(clusterIssuer string) []string {
	if clusterIssuer == "" || c.issuers[clusterIssuer] != "" {
		return nil
	}
	return []string{"its ClusterIssuer must become an Issuer too; unless it comes later in this input: kubectl get clusterissuer " +
		diag.ShellQuote(clusterIssuer) + " -o yaml | certlet convert -"}
}

// trackers are the labels and annotations by which a live object's tool would prune the ConfigMap.
var trackers = []string{
	"applyset.kubernetes.io/", "argocd.argoproj.io/tracking-id", "kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name",
}

// carried returns the labels or annotations that go on to the ConfigMap.
func carried(obj documents.Node, field string) map[string]string {
	values, live := obj.Get("metadata", field).Strings(), obj.Get("metadata", "uid").Node != nil
	maps.DeleteFunc(values, func(key, _ string) bool {
		return key == corev1.LastAppliedConfigAnnotation ||
			live && slices.ContainsFunc(trackers, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	return values
}

func owner(obj documents.Node) string {
	for _, ref := range obj.Get("metadata", "ownerReferences").Items() {
		if ref.Get("controller").Text() == "true" {
			return ref.Get("kind").Text()
		}
	}
	return ""
}

func (c *Converter) toConfigMap(obj documents.Node, kind string) (Result, error) {
	id := objects.ID{Kind: objects.ParseKind(strings.TrimPrefix(kind, "Cluster")), Name: obj.Get("metadata", "name").Text()}
	spec, dropped, err := certmanager.Spec(obj.Get("spec"))
	if err != nil {
		return Result{}, err
	}
	metadata := documents.Mapping()
	metadata.Set("name", documents.Text(id.ConfigMapName()))
	if namespace := obj.Get("metadata", "namespace").Text(); namespace != "" || kind == "ClusterIssuer" && c.Namespace != "" {
		metadata.Set("namespace", documents.Text(cmp.Or(namespace, c.Namespace)))
	}
	labels := carried(obj, "labels")
	labels[names.KindLabel] = string(id.Kind)
	setStrings(metadata, "labels", labels)
	annotations := carried(obj, "annotations")
	annotations[names.ObjectName] = id.Name
	setStrings(metadata, "annotations", annotations)

	result, data := Result{Object: documents.Mapping()}, documents.Mapping()
	data.Set(names.SpecKey, documents.Text(spec))
	result.Object.Set("apiVersion", documents.Text("v1"))
	result.Object.Set("kind", documents.Text("ConfigMap"))
	result.Object.Set("metadata", metadata)
	result.Object.Set("data", data)
	parsed, err := validate.ConfigMap(result.Object)
	if err != nil {
		return Result{}, err
	}

	for _, field := range dropped {
		result.Notes = append(result.Notes, field+" is left out, since an Issuer or Certificate of certlet's has no such setting")
	}
	if wantsNodePort(obj.Get("spec")) {
		result.Notes = append(result.Notes, "its solver wants a NodePort: install certlet with "+
			"certlet manifests --http01-service-type=NodePort, or the chart's value http01ServiceType")
	}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if strings.Contains(key, certmanager.Group+"/") {
			result.Notes = append(result.Notes, "the annotation "+key+" has no effect")
		}
	}
	if maker := owner(obj); maker != "" {
		result.Notes = append(result.Notes, "its "+maker+" will make it again; see whether --cert-manager-compat suits you better")
	}
	if ref := obj.Get("spec", "issuerRef"); ref.Get("kind").Text() == "ClusterIssuer" {
		result.Notes = append(result.Notes, c.needs(ref.Get("name").Text())...)
	}
	if parsed.Issuer == nil {
		return result, nil
	}
	if earlier := c.issuers[id.Name]; earlier != "" && earlier != kind {
		return Result{}, errors.New("an Issuer and a ClusterIssuer have this name, and would become one; rename either")
	}
	if c.issuers == nil {
		c.issuers = map[string]string{}
	}
	c.issuers[id.Name] = kind
	if secrets := secretsOf(obj.Get("spec"), ""); kind == "ClusterIssuer" && len(secrets) > 0 {
		result.Notes = append(result.Notes, "it is now an Issuer; before you apply it, "+
			"copy these Secrets from cert-manager's namespace to yours: "+strings.Join(secrets, ", "))
	}
	if vault := parsed.Issuer.VaultConnection(); kind == "ClusterIssuer" && vault != nil && vault.Auth.ServiceAccount() != nil {
		result.Notes = append(result.Notes, "its ServiceAccount must now be in your namespace, and its token's audience is "+
			"vault://NAMESPACE/"+id.Name+"; change the role in Vault to match")
	}
	result.Notes = append(result.Notes, sendTo(parsed.Issuer)...)
	return result, nil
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

func setStrings(metadata documents.Node, field string, values map[string]string) {
	mapping := documents.Mapping()
	for _, key := range slices.Sorted(maps.Keys(values)) {
		mapping.Set(key, documents.Text(values[key]))
	}
	if len(values) > 0 {
		metadata.Set(field, mapping)
	}
}
