package derived

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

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

// checkSpelling returns an error for an annotation that seems meant for certlet, but that certlet does not read.
func checkSpelling(kind string, annotations map[string]string) error {
	expected := known
	if kind == "Pod" {
		expected = slices.Concat(known, knownOnPods)
	}

	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		isKnown := slices.Contains(expected, key) || (kind == "Route" && slices.Contains(knownOnRoutes, key))
		if isKnown {
			continue
		}

		// The prefix can be misspelt too, so a key that is close to a known one counts even without the prefix.
		lower := strings.ToLower(key)
		nearest := diag.Nearest(key, expected)
		if strings.HasPrefix(lower, names.Prefix) || diag.IsTypo(lower, nearest) {
			return fmt.Errorf("certlet does not read the annotation %.100s; did you mean %s?", key, nearest)
		}
	}
	return nil
}

// decisive are the annotations that decide which Issuer signs a parent's Certificates, and what they say.
var decisive = []string{names.IssuerAnnotation, names.CertificateSpecAnnotation, names.ExtraNamesAnnotation}

// checkDecisive returns an error if a parent lacks one of the decisive annotations, but has a key that seems meant for it.
// To go on without that annotation would replace a working certificate with one from another Issuer, or with fewer names.
func checkDecisive(annotations map[string]string) error {
	for _, meant := range decisive {
		if _, found := annotations[meant]; found {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(annotations)) {
			if seemsMeantAs(key, meant) {
				return fmt.Errorf("certlet does not read the annotation %.100s; did you mean %s? "+
					"Until you correct or remove it, certlet creates and changes no Certificate for this object", key, meant)
			}
		}
	}
	return nil
}

// seemsMeantAs reports whether key is a typo for the annotation meant, or a guess at its name such as certlet.io/issuer-name.
func seemsMeantAs(key, meant string) bool {
	lower := strings.ToLower(key)
	name, hasPrefix := strings.CutPrefix(lower, names.Prefix)
	return diag.IsTypo(lower, meant) || (hasPrefix && strings.Contains(name, strings.TrimPrefix(meant, names.Prefix)))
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
	switch kind {
	case "Service":
		secretName, asks = annotations[names.ServingCertAnnotation]
	case "Ingress", "Gateway", "ListenerSet", "Route":
		_, asks = annotations[names.IssuerAnnotation]
	}

	if err := checkDecisive(annotations); asks && err != nil {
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
