package inject

import (
	"regexp"
	"strings"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/sidecar"
	"github.com/certlet/certlet/internal/pods"
)

// settings are what a pod template's annotations ask of the sidecar.
type settings struct {
	federatesWith []string
	formats       sidecar.Formats
	reload        sidecar.Reload
}

// settingAnnotations have an effect only on a pod template that asks for an identity.
var settingAnnotations = []string{
	names.FederatesWithAnnotation, names.IdentityFormatsAnnotation, names.IdentityDurationAnnotation, names.ReloadAnnotation,
}

// CheckAnnotations returns the error that Inject would for the annotations of an object's pod template.
func CheckAnnotations(obj documents.Node) error {
	template := PodTemplate(obj)
	if len(template.Get("spec", "containers").Items()) == 0 {
		// This may be a patch, whose other annotations are in another file. So only the values can be judged.
		return checkValues(template.Get("metadata", "annotations"))
	}

	asked, err := asks(obj)
	if err != nil || !asked {
		return err
	}
	_, err = readSettings(obj)
	return err
}

func checkValues(annotations documents.Node) error {
	if identity := annotations.Get(names.IdentityAnnotation); identity.Node != nil {
		if _, err := readIdentity(identity); err != nil {
			return err
		}
	}
	_, err := parseSettings(annotations)
	return err
}

func readSettings(obj documents.Node) (settings, error) {
	annotations := PodTemplate(obj).Get("metadata", "annotations")
	for _, name := range settingAnnotations {
		onWorkload := obj.Get("metadata", "annotations", name)
		if onWorkload.Node != nil && annotations.Get(name).Node == nil {
			return settings{}, errorAt(onWorkload, "%s has no effect here; put it in the annotations of the pod template", name)
		}
	}
	return parseSettings(annotations)
}

func parseSettings(annotations documents.Node) (settings, error) {
	domains, err := federatedDomains(annotations.Get(names.FederatesWithAnnotation))
	if err != nil {
		return settings{}, err
	}
	node := annotations.Get(names.IdentityFormatsAnnotation)
	formats, err := sidecar.ParseFormats(node.Text())
	if err != nil {
		return settings{}, errorAt(node, "%s: %v", names.IdentityFormatsAnnotation, err)
	}
	node = annotations.Get(names.ReloadAnnotation)
	reload, err := sidecar.ParseReload(node.Text())
	if err != nil {
		return settings{}, errorAt(node, "%s: %v", names.ReloadAnnotation, err)
	}
	// The daemon reads the duration from the Pod. It is checked here so that a mistake shows before the pods wait.
	node = annotations.Get(names.IdentityDurationAnnotation)
	if _, err := pods.ParseIdentityDuration(node.Text()); err != nil {
		return settings{}, errorAt(node, "%v", err)
	}
	return settings{federatesWith: domains, formats: formats, reload: reload}, nil
}

var trustDomain = regexp.MustCompile(`^[a-z0-9._-]{1,255}$`)

// federatedDomains returns the trust domains that an annotation lists, each without "spiffe://".
func federatedDomains(annotation documents.Node) ([]string, error) {
	var domains []string
	for _, entry := range sidecar.SplitList(annotation.Text()) {
		domain := strings.TrimPrefix(entry, "spiffe://")
		if !trustDomain.MatchString(domain) {
			return nil, errorAt(annotation, "%s: %.70q is not a trust domain, such as shop.cluster.local", names.FederatesWithAnnotation, entry)
		}
		domains = append(domains, domain)
	}
	return domains, nil
}
