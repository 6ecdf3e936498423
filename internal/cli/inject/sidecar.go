package inject

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/api/sidecar"
	"github.com/certlet/certlet/internal/api/signing"
)

// The application finds its files and the Workload API here.
const (
	mountPath      = "/var/run/certlet"
	socketVariable = "SPIFFE_ENDPOINT_SOCKET"
	socketAddress  = "unix://" + mountPath + "/agent.sock"
)

const (
	sidecarName = sidecar.Container
	program     = "/certlet-agent"

	identityVolume = sidecar.IdentityVolume
	// identitySubPath is a folder that the sidecar creates. The root of an in-memory volume would not do: it is sticky and
	// world-writable, so Linux lets no user follow another user's symbolic links in it (fs.protected_symlinks).
	identitySubPath = "files"
	identityMount   = "/identity"

	credentialsVolume = "certlet-agent"
	credentialsMount  = "/credentials"
	tokenFile         = "token"
)

// agent is the sidecar of one pod template.
type agent struct {
	image  string
	server *url.URL
	settings
	// user is nil if the sidecar runs as the pod's user, or the image's.
	user *int64
}

func isSidecar(container documents.Node) bool {
	command := container.Get("command").Items()
	return container.Get("name").Text() == sidecarName && len(command) > 0 && command[0].Text() == program
}

// addTo adds the sidecar and its volumes to a pod's spec, and mounts its files in the other containers.
// The spec must have passed checkPod.
func (s agent) addTo(spec documents.Node) error {
	if err := s.addContainer(spec); err != nil {
		return err
	}
	for _, volume := range s.volumes() {
		if err := put(spec, "volumes", "name", volume); err != nil {
			return err
		}
	}

	mount := corev1.VolumeMount{Name: identityVolume, MountPath: mountPath, SubPath: identitySubPath, ReadOnly: true}
	variable := corev1.EnvVar{Name: socketVariable, Value: socketAddress}
	for _, application := range applications(spec) {
		if err := put(application, "volumeMounts", "mountPath", mount); err != nil {
			return err
		}
		if err := put(application, "env", "name", variable); err != nil {
			return err
		}
	}
	return s.prepareSignal(spec)
}

// addContainer makes the sidecar the first init container. It replaces the sidecar of an earlier injection.
func (s agent) addContainer(spec documents.Node) error {
	container := s.container()
	container.SecurityContext.RunAsUser = s.user
	if user := cmp.Or(s.user, userIn(spec)); user != nil && *user == root {
		// With runAsNonRoot, the kubelet would refuse to start it.
		container.SecurityContext.RunAsNonRoot = nil
	}
	if setsSeccompByContainer(spec) {
		container.SecurityContext.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	}
	node, err := toNode(container)
	if err != nil {
		return err
	}

	others := spec.Get("initContainers").Items()
	if i := slices.IndexFunc(others, isSidecar); i >= 0 {
		// The earlier sidecar's resources are kept, since the user may have changed them for a quota or a QoS class.
		if resources := others[i].Get("resources"); resources.Node != nil {
			node.Set("resources", resources)
		}
		others = slices.Delete(others, i, i+1)
	}
	setList(spec, "initContainers", append([]documents.Node{node}, others...))
	return nil
}

// setsSeccompByContainer reports whether the sidecar needs a seccomp profile of its own to keep a pod within the restricted
// level. Any other pod must not get one: OpenShift's anyuid and nonroot constraints refuse a pod that names a profile.
func setsSeccompByContainer(spec documents.Node) bool {
	hasProfile := func(node documents.Node) bool { return node.Get("securityContext", "seccompProfile").IsMapping() }
	return !hasProfile(spec) && slices.ContainsFunc(applications(spec), hasProfile)
}

func (s agent) container() corev1.Container {
	dir := "--dir=" + identityMount + "/" + identitySubPath
	args := []string{
		"--server=" + s.server.String(), "--token-file=" + credentialsMount + "/" + tokenFile,
		"--ca-file=" + credentialsMount + "/" + names.CAKey, dir,
	}
	if len(s.federatesWith) > 0 {
		args = append(args, "--federates-with="+strings.Join(s.federatesWith, ","))
	}
	if s.formats.PKCS12 {
		args = append(args, "--formats=pkcs12")
	}
	if reload := s.reload.String(); reload != "" {
		// The kubelet would take $(NAME) in a URL for a variable.
		args = append(args, "--reload="+strings.ReplaceAll(reload, "$", "$$"))
	}

	return corev1.Container{
		Name:          sidecarName,
		Image:         s.image,
		Command:       []string{program},
		Args:          args,
		RestartPolicy: new(corev1.ContainerRestartPolicyAlways),
		// The kubelet starts no other container until this passes. A restart would not help, so the threshold is high.
		StartupProbe: &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{program, "--check", dir}}},
			PeriodSeconds: 1, TimeoutSeconds: 10, FailureThreshold: 3600,
		},
		VolumeMounts: []corev1.VolumeMount{
			{Name: identityVolume, MountPath: identityMount},
			{Name: credentialsVolume, MountPath: credentialsMount, ReadOnly: true},
		},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("5m"), corev1.ResourceMemory: resource.MustParse("16Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("64Mi")},
		},
		// runAsUser is set only if the pod names one, because the image has a user, and OpenShift assigns a different one.
		SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot:             new(true),
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

func (s agent) volumes() []corev1.Volume {
	// Ten minutes is the least that Kubernetes allows.
	token := &corev1.ServiceAccountTokenProjection{Audience: signing.Audience(s.server), ExpirationSeconds: new(int64(600)), Path: tokenFile}
	bundle := &corev1.ConfigMapProjection{
		LocalObjectReference: corev1.LocalObjectReference{Name: records.BuiltinBundle},
		Items:                []corev1.KeyToPath{{Key: names.CAKey, Path: names.CAKey}},
	}
	memory := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: new(resource.MustParse("4Mi"))}
	return []corev1.Volume{
		{Name: identityVolume, VolumeSource: corev1.VolumeSource{EmptyDir: memory}},
		{Name: credentialsVolume, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
			Sources: []corev1.VolumeProjection{{ServiceAccountToken: token}, {ConfigMap: bundle}},
		}}},
	}
}
