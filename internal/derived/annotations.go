package derived

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/diag"
)

// known are the annotations that objects other than Secrets and ConfigMaps may have.
var known = []string{
	names.ServingCertAnnotation, names.IssuerAnnotation, names.CertificateSpecAnnotation, names.RestartAnnotation, names.RunningAnnotation,
	names.InjectFromAnnotation, names.InjectFromSecretAnnotation, names.InjectFromConfigMapAnnotation, names.KubeconfigAnnotation,
	names.ExtraNamesAnnotation, names.ReplacingAnnotation,
}

// knownOnRoutes are the further annotations that a Route may have, because it holds a key as a Secret does.
var knownOnRoutes = []string{names.AdoptAnnotation, names.FingerprintAnnotation}

// knownOnPods are the further annotations that a Pod or a pod template may have.
var knownOnPods = []string{
	names.IdentityAnnotation, names.FederatesWithAnnotation, names.IdentityFormatsAnnotation, names.IdentityDurationAnnotation,
	names.ReloadAnnotation, names.RestartedAtAnnotation,
}

// checkSpelling returns an error for an annotation that seems meant for certlet, but that certlet does not read on this kind.
func checkSpelling(kind string, annotations map[string]string) error {
	switch kind {
	case "Pod":
		return checkKeys(annotations, slices.Concat(known, knownOnPods), nil)
	case "Route":
		return checkKeys(annotations, known, knownOnRoutes)
	}
	return checkKeys(annotations, known, nil)
}

// checkKeys returns an error for the first key that seems meant for certlet, and is in neither list. It suggests one of expected.
func checkKeys(annotations map[string]string, expected, tolerated []string) error {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if slices.Contains(expected, key) || slices.Contains(tolerated, key) {
			continue
		}

		// The prefix can be misspelt too, so a key that is close to a known one counts even without the prefix.
		lower := strings.ToLower(key)
		nearest := diag.Nearest(key, expected)
		if strings.HasPrefix(lower, names.Prefix) || diag.IsTypo(lower, nearest) {
			return notRead(key, nearest)
		}
	}
	return nil
}

func notRead(key, meant string) error {
	return fmt.Errorf("certlet does not read the annotation %.100s; did you mean %s?", key, meant)
}

// checkTypos returns an error for a parent's annotation that may be a misspelling of one that decides its Certificates.
// To go on without that annotation could replace a working certificate with one from another Issuer, or with fewer names.
//
// The annotations of other kinds are no typos: kustomize and Helm can put one annotation on every object.
func checkTypos(annotations map[string]string, servesCertManager bool) error {
	err := checkKeys(annotations, known, slices.Concat(knownOnPods, knownOnRoutes))
	if err == nil && servesCertManager {
		err = checkCertManagerIssuer(annotations)
	}
	if err != nil {
		return fmt.Errorf("%w Until you correct or remove it, certlet creates, changes and deletes no Certificate for this object", err)
	}
	return nil
}

// checkCertManagerIssuer returns an error if a parent names no Issuer, but has a misspelling of cert-manager's annotation for one.
func checkCertManagerIssuer(annotations map[string]string) error {
	if namesIssuer(annotations) {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		nearest := diag.Nearest(key, []string{certmanager.Issuer, certmanager.ClusterIssuer})
		if diag.IsTypo(strings.ToLower(key), nearest) {
			return notRead(key, nearest)
		}
	}
	return nil
}

// MadeForIngress reports whether OpenShift made this Route for an Ingress. It has a copy of the
// Ingress's annotations, and gets its certificate from the Ingress's Secret.
func MadeForIngress(route metav1.Object) bool {
	owner := metav1.GetControllerOfNoCopy(route)
	return owner != nil && owner.Kind == "Ingress"
}

// Check reports whether an object of this kind asks for certificates, and returns what is wrong with its annotations.
func Check(kind string, annotations map[string]string) (asks bool, err error) {
	// Only a Service names its Secret in an annotation. For the other kinds, any valid name will do for the check.
	secretName := "any"
	isParent := true
	switch kind {
	case "Service":
		secretName, asks = annotations[names.ServingCertAnnotation]
	case "Ingress", "Gateway", "ListenerSet", "Route":
		_, asks = annotations[names.IssuerAnnotation]
	default:
		isParent = false
	}

	if err := checkTypos(annotations, false); isParent && err != nil {
		return asks, err
	}
	if err := checkSpelling(kind, annotations); err != nil {
		return asks, err
	}
	if err := checkExtraNames(kind, annotations); err != nil {
		return asks, err
	}
	if asks {
		sample := spec.Certificate{SecretName: strings.TrimSpace(secretName), DNSNames: []string{"example.com"}}
		_, err = render(sample, annotations)
	}
	return asks, err
}

// render applies the parent's annotations to the certificate, and returns the YAML of a spec that is known to be valid.
func render(certificate spec.Certificate, annotations map[string]string) ([]byte, error) {
	secretName := certificate.SecretName
	certificate.IssuerRef.Name = strings.TrimSpace(annotations[names.IssuerAnnotation])
	if err := certificate.Override(annotations[names.CertificateSpecAnnotation]); err != nil {
		return nil, fmt.Errorf("in %s, %w", names.CertificateSpecAnnotation, err)
	}
	if certificate.SecretName != secretName {
		return nil, fmt.Errorf("%s cannot change secretName; remove that field", names.CertificateSpecAnnotation)
	}
	if err := addExtraNames(&certificate, names.ExtraNamesAnnotation, annotations[names.ExtraNamesAnnotation]); err != nil {
		return nil, err
	}

	text, err := yaml.Marshal(certificate)
	if err != nil {
		return nil, err
	}
	if _, err := spec.ParseCertificate(string(text)); err != nil {
		return nil, err
	}
	return text, nil
}
