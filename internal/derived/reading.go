package derived

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/pkg/controllers"
)

// reading is what a parent's metadata asks for, with the Problems in it that do not stop its Certificates from being written.
type reading struct {
	labels map[string]string
	// annotations have cert-manager's translated into certlet's, and any inherited Issuer. They lack a misplaced extra-names.
	annotations map[string]string
	// altNames are the names and addresses that cert-manager's annotations add to each Certificate.
	altNames []string
	solver   spec.SolverOverride

	// foreign reports an annotation that certlet reads only on other kinds of object.
	foreign error
	// misplaced reports an extra-names annotation that has no effect.
	misplaced error
	// idle reports cert-manager's annotations that have no effect.
	idle error
	// unsureOfIssuer reports that the object from which the parent would inherit an Issuer is missing, or has a typo.
	unsureOfIssuer error
}

// servesCertManager reports whether an instance serves cert-manager's annotations on this kind of parent.
func servesCertManager(instance controllers.Instance, kind string) bool {
	switch kind {
	case "Service":
		return false
	case "Route":
		return instance.CertManagerCompat
	}
	return instance.CertManagerCompat || instance.CertManagerAnnotations
}

func invalidAnnotation(err error) error { return controllers.Problemf(InvalidAnnotation, "%v", err) }

func (k *keeper[T]) readAnnotations(ctx context.Context, parent T) (reading, error) {
	if err := checkTypos(parent.GetAnnotations(), k.servesCertManager); err != nil {
		return reading{}, invalidAnnotation(err)
	}

	// The parent's map belongs to the cache.
	read := reading{labels: parent.GetLabels(), annotations: map[string]string{}}
	maps.Copy(read.annotations, parent.GetAnnotations())

	if k.Inherit != nil && !namesIssuer(read.annotations) {
		read.unsureOfIssuer = k.inheritIssuer(ctx, parent, read.annotations)
	}
	if k.RouteThrough != nil {
		read.solver = spec.SolverOverride{Parent: k.RouteThrough(parent), Namespace: parent.GetNamespace()}
	}
	if k.servesCertManager {
		if err := read.translate(k.Kind, parent.GetName()); err != nil {
			return reading{}, invalidAnnotation(err)
		}
	}

	if err := checkSpelling(k.Kind, read.annotations); err != nil {
		read.foreign = invalidAnnotation(err)
	}
	if err := checkExtraNames(k.Kind, read.annotations); err != nil {
		read.misplaced = invalidAnnotation(err)
		delete(read.annotations, names.ExtraNamesAnnotation)
	}
	return read, nil
}

// inheritIssuer adds to annotations those that name an Issuer on the object from which the parent inherits.
func (k *keeper[T]) inheritIssuer(ctx context.Context, parent T, annotations map[string]string) error {
	inherited, err := k.Inherit(ctx, parent)
	if err != nil {
		return err
	}
	for _, key := range k.issuerKeys() {
		if value, found := inherited[key]; found {
			annotations[key] = value
		}
	}

	// Nothing overrides certlet's own annotation, so beside it a typo cannot change the Issuer.
	if _, found := inherited[names.IssuerAnnotation]; found {
		return nil
	}
	if err := checkTypos(inherited, k.servesCertManager); err != nil {
		return controllers.Problemf(InvalidAnnotation, "on the Gateway from which it takes its Issuer, %v", err)
	}
	return nil
}

// issuerKeys returns the annotations that say which Issuer a parent has.
func (k *keeper[T]) issuerKeys() []string {
	if k.servesCertManager {
		return []string{names.IssuerAnnotation, certmanager.Issuer, certmanager.ClusterIssuer, certmanager.IssuerGroup}
	}
	return []string{names.IssuerAnnotation}
}

// namesIssuer reports whether a parent names an Issuer. cert-manager's annotations count even where they are not served,
// since the parent then wants another Issuer than the one that it would inherit.
func namesIssuer(annotations map[string]string) bool {
	return slices.ContainsFunc([]string{names.IssuerAnnotation, certmanager.Issuer, certmanager.ClusterIssuer}, func(key string) bool {
		_, found := annotations[key]
		return found
	})
}

// translate replaces cert-manager's annotations with what they ask for.
func (r *reading) translate(kind, name string) error {
	asked, err := certmanager.ReadParent(kind, r.annotations)
	if err != nil {
		return err
	}
	r.annotations = asked.Annotations
	r.altNames = slices.Concat(asked.AltNames, asked.IPAddresses)
	r.solver.IngressClass = asked.IngressClass
	r.solver.IngressClassName = asked.IngressClassName
	if asked.EditInPlace {
		r.solver.IngressName = name
	}
	if len(asked.Notes) > 0 {
		r.idle = controllers.Problemf(IdleAnnotation, "%s", strings.Join(asked.Notes, "; "))
	}
	return nil
}

// render returns the spec of one of the parent's Certificates.
func (r reading) render(certificate spec.Certificate) ([]byte, error) {
	if err := addExtraNames(&certificate, certmanager.AltNames, strings.Join(r.altNames, ",")); err != nil {
		return nil, err
	}
	return render(certificate, r.annotations)
}
