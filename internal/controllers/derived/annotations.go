package derived

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/diag"
)

// known are the annotations that objects other than Secrets and ConfigMaps may have.
var known = []string{
	names.ServingCertAnnotation, names.IssuerAnnotation, names.CertificateSpecAnnotation, names.RestartAnnotation, names.RunningAnnotation,
	names.InjectFromAnnotation, names.InjectFromSecretAnnotation, names.InjectFromConfigMapAnnotation, names.KubeconfigAnnotation,
	names.ExtraNamesAnnotation,
}

// CheckSpelling returns an error for an annotation that is meant for certlet, and is none of its own.
func CheckSpelling(annotations map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if slices.Contains(known, key) {
			continue
		}
		// The prefix can be misspelt too.
		lower := strings.ToLower(key)
		if strings.HasPrefix(lower, names.Prefix) || diag.IsTypo(lower, diag.Nearest(key, known)) {
			return fmt.Errorf("certlet does not read the annotation %.100s; did you mean %s?", key, diag.Nearest(key, known))
		}
	}
	return nil
}

// Check reports whether an object of this kind asks for certificates, and returns what is wrong with its annotations.
func Check(kind string, annotations map[string]string) (asks bool, err error) {
	secretName := "any"
	switch kind {
	case "Service":
		secretName, asks = annotations[names.ServingCertAnnotation]
	case "Ingress", "Gateway":
		_, asks = annotations[names.IssuerAnnotation]
	}
	if err = cmp.Or(CheckSpelling(annotations), checkExtraNames(kind, annotations)); err == nil && asks {
		_, err = render(spec.Certificate{SecretName: strings.TrimSpace(secretName), DNSNames: []string{"example.com"}}, annotations)
	}
	return asks, err
}

// render applies the parent's annotations, and returns a spec that is known to be valid.
func render(certificate spec.Certificate, annotations map[string]string) ([]byte, error) {
	secretName := certificate.SecretName
	certificate.IssuerRef.Name = strings.TrimSpace(annotations[names.IssuerAnnotation])
	if err := certificate.Override(annotations[names.CertificateSpecAnnotation]); err != nil {
		return nil, fmt.Errorf("in %s, %w", names.CertificateSpecAnnotation, err)
	}
	if certificate.SecretName != secretName {
		return nil, fmt.Errorf("%s cannot change secretName; remove that field", names.CertificateSpecAnnotation)
	}
	if err := addExtraNames(&certificate, annotations[names.ExtraNamesAnnotation]); err != nil {
		return nil, err
	}
	text, err := yaml.Marshal(certificate)
	if err == nil {
		_, err = spec.ParseCertificate(string(text))
	}
	return text, err
}
