// Package inject adds certlet-agent to the pod templates in manifests.
package inject

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
)

// Injector says which certlet the pods will ask.
type Injector struct {
	// Image is certlet's, and Name is its --name.
	Image, Name string
	// Namespace is for objects that name none. It may be empty.
	Namespace string
}

// Result is what became of one object.
type Result struct {
	Object documents.Node
	// Injected is false if the object asked for nothing, and is as it was.
	Injected bool
	Notes    []string
}

// Inject adds or updates the sidecar if an object's pod template asks for it. It never changes obj, and returns it with an error.
func (in Injector) Inject(obj documents.Node) (Result, error) {
	unchanged := Result{Object: obj}
	if asked, err := asks(obj); err != nil || !asked {
		return unchanged, err
	}
	result := Result{Object: obj.Clone(), Injected: true}
	template := podTemplate(result.Object)
	sidecar, err := in.sidecarFor(obj)
	if err == nil {
		err = checkPod(template.Get("spec"))
	}
	if err == nil {
		err = sidecar.addTo(template.Get("spec"))
	}
	if err != nil {
		return unchanged, err
	}
	// The API server takes only text here.
	template.Get("metadata", "annotations").Set(names.IdentityAnnotation, quoted("true"))
	if lacksClusterDNS(template.Get("spec")) {
		result.Notes = append(result.Notes, "its pods do not use the cluster's DNS, so the sidecar may not find "+sidecar.server.Host+
			"; set dnsPolicy: ClusterFirstWithHostNet")
	}
	return result, nil
}

// podTemplate returns what holds the metadata and spec of an object's pods. Other projects' workloads keep it where a Deployment does.
func podTemplate(obj documents.Node) documents.Node {
	switch obj.Get("kind").Text() {
	case "Pod":
		return obj
	case "CronJob":
		return obj.Get("spec", "jobTemplate", "spec", "template")
	case "PodTemplate":
		return obj.Get("template")
	}
	return obj.Get("spec", "template")
}

// asks reports whether the pod template has the annotation. It is an error to have it only where it has no effect.
func asks(obj documents.Node) (bool, error) {
	if value := podTemplate(obj).Get("metadata", "annotations", names.IdentityAnnotation); value.Node != nil {
		asked, err := strconv.ParseBool(strings.ToLower(strings.TrimSpace(value.Text())))
		if err != nil {
			return false, errorAt(value, `%s is %.40q; write "true" or "false"`, names.IdentityAnnotation, value.Text())
		}
		return asked, nil
	}
	if stray := findAnnotation(obj); stray.Node != nil {
		return false, errorAt(stray, "%s has no effect here; put it in the annotations of a Pod, or of a workload's pod template",
			names.IdentityAnnotation)
	}
	return false, nil
}

func findAnnotation(node documents.Node) documents.Node {
	if value := node.Get(names.IdentityAnnotation); strings.EqualFold(value.Text(), "true") {
		return value
	}
	for _, child := range node.Content {
		if found := findAnnotation(documents.Node{Node: child}); found.Node != nil {
			return found
		}
	}
	return documents.Node{}
}

func (in Injector) namespaceOf(obj documents.Node) string {
	return cmp.Or(obj.Get("metadata", "namespace").Text(), in.Namespace)
}

func (in Injector) sidecarFor(obj documents.Node) (sidecar, error) {
	namespace := in.namespaceOf(obj)
	switch {
	case in.Image == "":
		return sidecar{}, errors.New("the sidecar needs certlet's image; give --image")
	case namespace == "":
		// The downward API cannot help: a token's audience is fixed in the pod's spec.
		return sidecar{}, errors.New("it has no namespace, which the audience of the sidecar's token must name; give --namespace")
	case len(validation.IsDNS1123Label(namespace)) > 0:
		return sidecar{}, fmt.Errorf("%.70q is not the name of a namespace; if it is a variable, substitute it first", namespace)
	}
	annotation := podTemplate(obj).Get("metadata", "annotations", names.FederatesWithAnnotation)
	domains := strings.FieldsFunc(strings.ToLower(annotation.Text()), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	for i, domain := range domains {
		if domains[i] = strings.TrimPrefix(domain, "spiffe://"); !trustDomain.MatchString(domains[i]) {
			return sidecar{}, errorAt(annotation, "%s: %.70q is not a trust domain, such as shop.cluster.local",
				names.FederatesWithAnnotation, domain)
		}
	}
	return newSidecar(in.Image, cmp.Or(in.Name, names.DefaultInstance), namespace, domains), nil
}

// checkPod fails if the sidecar cannot run in a pod, or would take the place of something of the user's.
func checkPod(spec documents.Node) error {
	if len(spec.Get("containers").Items()) == 0 {
		return errors.New("its pod template has no containers; inject into the whole workload, not into a patch")
	}
	if os := spec.Get("os", "name"); os.Text() == string(corev1.Windows) {
		return errorAt(os, "the sidecar runs only on Linux; give these pods a Certificate instead")
	}
	if err := checkLists(spec, "initContainers", "volumes"); err != nil {
		return err
	}
	// The volumes are those of an earlier run only if its sidecar is there too.
	earlier := isSidecar(named(spec.Get("initContainers"), sidecarName))
	for _, name := range []string{identityVolume, credentialsVolume} {
		if volume := named(spec.Get("volumes"), name); volume.Node != nil && !earlier {
			return errorAt(volume, "the sidecar needs the name %s for a volume; rename this one", name)
		}
	}
	if container := named(spec.Get("containers"), sidecarName); container.Node != nil {
		return errorAt(container, "the sidecar needs the name %s; rename this container", sidecarName)
	}
	for _, container := range applications(spec) {
		if err := checkContainer(container); err != nil {
			return err
		}
	}
	return nil
}

func checkContainer(container documents.Node) error {
	name := container.Get("name").Text()
	switch {
	case container.Kind != yaml.MappingNode:
		return errorAt(container, "a container must be a mapping, with a name and an image")
	case name == sidecarName:
		return errorAt(container, "the sidecar needs the name %s; rename this container", sidecarName)
	}
	for _, mount := range container.Get("volumeMounts").Items() {
		volume, at := mount.Get("name").Text(), path.Join("/", mount.Get("mountPath").Text())
		if volume == credentialsVolume {
			return errorAt(mount, "container %s mounts the volume %s, whose token is for the sidecar alone; remove the mount", name, volume)
		}
		// In most images /var/run is a link to /run.
		overlaps := strings.HasPrefix(at+"/", mountPath+"/") || strings.HasPrefix("/var"+at+"/", mountPath+"/")
		if overlaps && volume != identityVolume {
			return errorAt(mount, "container %s mounts the volume %s at %s, where its certificate goes; mount it elsewhere", name, volume, at)
		}
	}
	if env := named(container.Get("env"), socketVariable); env.Node != nil && env.Get("value").Text() != socketAddress {
		return errorAt(env, "container %s sets %s to another Workload API; remove that variable", name, socketVariable)
	}
	return checkLists(container, "volumeMounts", "env")
}

// applications returns every container but the sidecar.
func applications(spec documents.Node) []documents.Node {
	return append(slices.DeleteFunc(spec.Get("initContainers").Items(), isSidecar), spec.Get("containers").Items()...)
}

func lacksClusterDNS(spec documents.Node) bool {
	policy := corev1.DNSPolicy(spec.Get("dnsPolicy").Text())
	return policy == corev1.DNSDefault || spec.Get("hostNetwork").Text() == "true" && (policy == "" || policy == corev1.DNSClusterFirst)
}
