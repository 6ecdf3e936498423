// Package inject adds certlet-agent to the pod templates in manifests.
package inject

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/pods"
)

// Injector adds the sidecar. Its fields identify the certlet from which the pods will get their certificates.
type Injector struct {
	// Image is certlet's image, and Name is the value of its --name.
	Image, Name string
	// Namespace is used for objects that have no namespace. It may be empty.
	Namespace string
}

// Result is what became of one object.
type Result struct {
	Object documents.Node
	// Injected is false if the object did not ask for the sidecar, and is unchanged.
	Injected bool
	Notes    []string
}

// Inject adds or updates the sidecar if an object's pod template asks for it. It never modifies obj. On an error, the Result holds obj.
func (in Injector) Inject(obj documents.Node) (Result, error) {
	unchanged := Result{Object: obj}
	asked, err := asks(obj)
	if err != nil || !asked {
		return unchanged, err
	}
	added, err := in.agentFor(obj)
	if err != nil {
		return unchanged, err
	}

	result := Result{Object: obj.Clone(), Injected: true}
	template := PodTemplate(result.Object)
	spec := template.Get("spec")
	if err := checkPod(spec); err != nil {
		return unchanged, err
	}
	signalled, err := signalledContainer(spec, added.reload)
	if err != nil {
		return unchanged, err
	}
	added.user, result.Notes = chooseUser(spec, signalled)
	if err := added.addTo(spec); err != nil {
		return unchanged, err
	}
	// The user may have written a bare true, but the API server accepts only strings as annotations.
	template.Get("metadata", "annotations").Set(names.IdentityAnnotation, quoted("true"))

	if lacksClusterDNS(spec) {
		result.Notes = append(result.Notes, "its pods do not use the cluster's DNS, so the sidecar may not find "+added.server.Host+
			"; set dnsPolicy: ClusterFirstWithHostNet")
	}
	return result, nil
}

// PodTemplate returns the node that holds the metadata and spec of an object's pods. An unknown kind is assumed to keep
// its template where a Deployment does, as other projects' workloads do.
func PodTemplate(obj documents.Node) documents.Node {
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

// asks reports whether the pod template asks for an identity. It fails if the annotation is not on the pod template, but
// somewhere else in the object, where it has no effect.
func asks(obj documents.Node) (bool, error) {
	if value := PodTemplate(obj).Get("metadata", "annotations", names.IdentityAnnotation); value.Node != nil {
		return readIdentity(value)
	}

	if stray := findAnnotation(obj); stray.Node != nil {
		return false, errorAt(stray, "%s has no effect here; put it in the annotations of a Pod, or of a workload's pod template",
			names.IdentityAnnotation)
	}
	for _, name := range settingAnnotations {
		if idle := PodTemplate(obj).Get("metadata", "annotations", name); idle.Node != nil && name != names.FederatesWithAnnotation {
			return false, errorAt(idle, `%s is for a pod's identity; add %s: "true" or, for a mounted Secret, use %s instead`,
				name, names.IdentityAnnotation, names.RestartAnnotation)
		}
	}
	return false, nil
}

func readIdentity(annotation documents.Node) (bool, error) {
	asked, err := pods.ParseIdentity(annotation.Text())
	if err != nil {
		return false, errorAt(annotation, "%v", err)
	}
	return asked, nil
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

func (in Injector) agentFor(obj documents.Node) (agent, error) {
	namespace := in.namespaceOf(obj)
	switch {
	case in.Image == "":
		return agent{}, errors.New("the sidecar needs certlet's image; give --image")
	case namespace == "":
		// The downward API cannot help: a token's audience is fixed in the pod's spec.
		return agent{}, errors.New("it has no namespace, which the audience of the sidecar's token must name; give --namespace")
	case len(validation.IsDNS1123Label(namespace)) > 0:
		return agent{}, fmt.Errorf("%.70q is not the name of a namespace; if it is a variable, substitute it first", namespace)
	}

	asked, err := readSettings(obj)
	if err != nil {
		return agent{}, err
	}
	host := cmp.Or(in.Name, names.DefaultInstance) + names.SignerSuffix + "." + namespace + ".svc"
	return agent{image: in.Image, server: &url.URL{Scheme: "https", Host: host}, settings: asked}, nil
}

// checkPod fails if the sidecar cannot run in a pod, or would replace one of the user's containers, volumes or mounts.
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

	// Volumes with the sidecar's names are from an earlier injection only if the sidecar is there too.
	earlier := isSidecar(named(spec.Get("initContainers"), sidecarName))
	for _, name := range []string{identityVolume, credentialsVolume} {
		volume := named(spec.Get("volumes"), name)
		if volume.Node != nil && !earlier {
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
		volume := mount.Get("name").Text()
		if volume == credentialsVolume {
			return errorAt(mount, "container %s mounts the volume %s, whose token is for the sidecar alone; remove the mount", name, volume)
		}

		at := path.Join("/", mount.Get("mountPath").Text())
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
	if policy == "" || policy == corev1.DNSClusterFirst {
		// On the host's network, this policy falls back to the node's DNS.
		return spec.Get("hostNetwork").Text() == "true"
	}
	return policy == corev1.DNSDefault
}
