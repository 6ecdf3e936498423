package manifests

import (
	"errors"
	"fmt"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// tokenFolder is where Kubernetes mounts the token of a pod's ServiceAccount, in each container that has no mount there.
	tokenFolder   = "/var/run/secrets/kubernetes.io/serviceaccount"
	noTokenVolume = "no-token"
)

// Sidecar is a second container in certlet's pod, such as a DNS provider that certlet calls on localhost.
type Sidecar struct {
	// Image is empty if there is no sidecar.
	Image string
	Args  []string
	// EnvSecret names a Secret whose keys become the container's environment.
	EnvSecret string
	// User is 0 to leave the choice to the image.
	User int64
}

func (s Sidecar) check() error {
	switch {
	case s.Image == "" && (len(s.Args) > 0 || s.EnvSecret != "" || s.User != 0):
		return errors.New("--sidecar-arg, --sidecar-env-secret and --sidecar-user are for --sidecar-image; add that")
	case s.EnvSecret != "" && len(validation.IsDNS1123Subdomain(s.EnvSecret)) > 0:
		return fmt.Errorf("--sidecar-env-secret: %q is not the name of a Secret in this namespace", s.EnvSecret)
	case s.User < 0 || s.User > math.MaxInt32:
		return fmt.Errorf("--sidecar-user: %d is not a user ID, such as 65532", s.User)
	}
	return nil
}

// addTo adds the sidecar, if there is one, to a pod.
func (s Sidecar) addTo(pod *corev1.PodSpec) {
	if s.Image == "" {
		return
	}

	container := corev1.Container{
		Name:  "sidecar",
		Image: s.Image,
		Args:  literally(s.Args),
		// certlet's token can read every key in the namespace, so an empty folder takes its place.
		VolumeMounts: []corev1.VolumeMount{{Name: noTokenVolume, MountPath: tokenFolder, ReadOnly: true}},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("32Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("256Mi")},
		},
		SecurityContext: restricted(),
	}
	if s.User != 0 {
		container.SecurityContext.RunAsUser = new(s.User)
	}
	if s.EnvSecret != "" {
		secret := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: s.EnvSecret}}
		container.EnvFrom = []corev1.EnvFromSource{{SecretRef: secret}}
	}

	pod.Containers = append(pod.Containers, container)
	empty := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: noTokenVolume, VolumeSource: empty})
}
