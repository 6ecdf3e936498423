package convert

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/certmanager"
	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/cli/validate"
)

// secrets is what the input says of Secrets. It goes by name alone, since a chart leaves out most namespaces.
type secrets struct {
	// present has the Secrets that are themselves in the input.
	present sets.Set[string]
	// created has each name under which something in the input may create a Secret.
	created sets.Set[string]
}

var (
	// createsSecret matches the fields in which any kind of object can name a Secret that it creates: a Service's annotation for
	// a serving certificate, kustomize's generator, and the arguments of a program that generates its own certificate.
	createsSecret = regexp.MustCompile(`^metadata\.annotations\.\S*serving-cert-secret|^secretGenerator\[\d+\]\.name$` +
		`|\.(?:args|command)\[\d+\]$|\.env\[\d+\]\.value$`)
	// argument matches a word of a command line.
	argument = regexp.MustCompile(`[\w./-]+`)
	// aboutTLS matches the name of a Secret that holds a certificate, and the names of its files.
	aboutTLS = regexp.MustCompile(`(?:^|[-.])(?:m?tls|ssl|certs?|certificates?)(?:$|[-.])`)
	// tlsFolder matches the paths at which programs expect a certificate and its key.
	tlsFolder = regexp.MustCompile(`(?:serving-certs|/tls)/?$`)
)

func (s *secrets) record(obj documents.Node) {
	if s.present == nil {
		*s = secrets{present: sets.New[string](), created: sets.New[string]()}
	}

	kind, name := obj.Get("kind").Text(), obj.Get("metadata", "name").Text()
	spec := obj.Get("spec")
	switch {
	case kind == "Secret":
		s.present.Insert(name)
	case kind == "ConfigMap":
		s.recordCertlets(obj)
	case kind == "Certificate":
		s.created.Insert(spec.Get("secretName").Text())
	case kind == "Bundle":
		s.created.Insert(name)
	case strings.Contains(kind, "Secret"):
		// This is an ExternalSecret, a SealedSecret or the like.
		s.created.Insert(name)
		s.recordNames(spec)
	case parentKind(obj) != "" && asksForCertificates(obj):
		s.recordNames(spec)
	default:
		s.recordArguments(obj)
	}
}

func (s *secrets) recordCertlets(configMap documents.Node) {
	parsed, err := validate.ConfigMap(configMap)
	switch {
	case err != nil:
	case parsed.Certificate != nil:
		s.created.Insert(parsed.Certificate.SecretName)
	case parsed.Bundle != nil && parsed.Bundle.Target.Secret != nil:
		s.created.Insert(parsed.Bundle.Target.Secret.Name)
	}
}

func (s *secrets) recordNames(spec documents.Node) {
	for field, value := range spec.Walk() {
		if strings.HasSuffix(field, ".name") || strings.HasSuffix(field, "secretName") {
			s.created.Insert(value.Text())
		}
	}
}

func (s *secrets) recordArguments(obj documents.Node) {
	for field, value := range obj.Walk() {
		if value.Text() == "" || !createsSecret.MatchString(field) {
			continue
		}
		for _, word := range argument.FindAllString(value.Text(), -1) {
			// A word is a name, or namespace/name. An absolute path only says where a Secret is mounted.
			if !path.IsAbs(word) {
				s.created.Insert(path.Base(word))
			}
		}
	}
}

func asksForCertificates(parent documents.Node) bool {
	annotations := parent.Get("metadata", "annotations").Strings()
	return issuerOf(annotations).name != "" || annotations[certmanager.TLSACME] != "" || annotations[names.IssuerAnnotation] != ""
}

// report notes each certificate that obj holds or mounts, and that nothing in the input would issue or renew.
func (s *secrets) report(obj documents.Node, result *Result) {
	certificate := obj.Get("metadata", "annotations", certmanager.Group+"/certificate-name").Text()
	if obj.Get("kind").Text() == "Secret" && certificate != "" && !s.created.Has(obj.Get("metadata", "name").Text()) {
		result.needf(possible("its Certificate is not in this input"),
			"cert-manager issued it for the Certificate %s, which is not in this input; convert that too, or nothing will renew it", certificate)
	}

	missing := slices.DeleteFunc(mountedCertificates(obj), func(name string) bool { return s.present.Has(name) || s.created.Has(name) })
	for _, name := range missing {
		result.needf(possible("mounts a Secret that nothing here creates"),
			"it mounts the Secret %s, which nothing in this input creates; if its chart renders a Certificate only where cert-manager's "+
				"API is present, run: helm template --api-versions=cert-manager.io/v1 ... | certlet convert -", name)
	}
}

// mountedCertificates returns the Secrets without which a workload's pods cannot start, and which seem to hold a certificate.
func mountedCertificates(obj documents.Node) []string {
	spec := obj.Get("spec")
	found := sets.New[string]()
	for _, pod := range []documents.Node{spec, spec.Get("template", "spec"), spec.Get("jobTemplate", "spec", "template", "spec")} {
		for _, volume := range pod.Get("volumes").Items() {
			inTLSFolder := mountedInTLSFolder(pod, volume.Get("name").Text())
			for _, holder := range append(volume.Get("projected", "sources").Items(), volume) {
				source := holder.Get("secret")
				// A secret volume has secretName, and a source of a projected volume has name.
				name := source.Get("secretName").Text() + source.Get("name").Text()
				required := name != "" && source.Get("optional").Text() != "true" && len(documents.Variables(name)) == 0
				if required && (inTLSFolder || aboutTLS.MatchString(name) || hasTLSItem(source)) {
					found.Insert(name)
				}
			}
		}
	}
	return sets.List(found)
}

func hasTLSItem(source documents.Node) bool {
	return slices.ContainsFunc(source.Get("items").Items(), func(item documents.Node) bool {
		return aboutTLS.MatchString(item.Get("key").Text())
	})
}

func mountedInTLSFolder(pod documents.Node, volume string) bool {
	for _, container := range pod.Get("containers").Items() {
		for _, mount := range container.Get("volumeMounts").Items() {
			if mount.Get("name").Text() == volume && tlsFolder.MatchString(mount.Get("mountPath").Text()) {
				return true
			}
		}
	}
	return false
}
