package inject

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/sidecar"
)

// signalledContainer returns the container that gets the signal, or the zero Node if none does.
// It fails if the sidecar could not reach that container's process.
func signalledContainer(spec documents.Node, reload sidecar.Reload) (documents.Node, error) {
	if reload.Signal == "" {
		return documents.Node{}, nil
	}
	container, err := pickContainer(spec, reload)
	if err != nil {
		return documents.Node{}, err
	}

	const alternative = "reload by a URL on localhost instead"
	if hostPID := spec.Get("hostPID"); strings.EqualFold(hostPID.Text(), "true") {
		return documents.Node{}, errorAt(hostPID, "with hostPID, the sidecar could signal another pod; remove it, or %s", alternative)
	}
	if share := spec.Get("shareProcessNamespace"); strings.EqualFold(share.Text(), "false") {
		return documents.Node{}, errorAt(share, "the sidecar can send %s only with shareProcessNamespace: true; set that, or %s",
			reload.Signal, alternative)
	}
	if userOf(spec, container) == nil {
		return documents.Node{}, errorAt(container, "the sidecar must run as the user of container %s to send it %s; set that container's "+
			"securityContext.runAsUser to the user of its image, or on OpenShift to one from the namespace's range",
			container.Get("name").Text(), reload.Signal)
	}
	return container, nil
}

// pickContainer picks among the containers that keep running. An init container does only if it is a sidecar.
func pickContainer(spec documents.Node, reload sidecar.Reload) (documents.Node, error) {
	running := slices.DeleteFunc(spec.Get("initContainers").Items(), func(container documents.Node) bool {
		return isSidecar(container) || container.Get("restartPolicy").Text() != string(corev1.ContainerRestartPolicyAlways)
	})
	running = append(spec.Get("containers").Items(), running...)

	var choices []string
	for _, container := range running {
		name := container.Get("name").Text()
		if name == reload.Container || (reload.Container == "" && len(running) == 1) {
			return container, nil
		}
		choices = append(choices, string(reload.Signal)+":"+name)
	}

	problem := "the pod has several containers"
	if reload.Container != "" {
		problem = fmt.Sprintf("the pod has no container %.70q that keeps running", reload.Container)
	}
	return documents.Node{}, fmt.Errorf("%s: %s; write %s", names.ReloadAnnotation, problem, strings.Join(choices, " or "))
}

// prepareSignal lets the sidecar see the pod's processes, and marks the container to signal. It removes an earlier injection's mark.
func (s agent) prepareSignal(spec documents.Node) error {
	isMark := func(mount documents.Node) bool { return mount.Get("mountPath").Text() == sidecar.SignalMark }
	for _, application := range applications(spec) {
		setList(application, "volumeMounts", slices.DeleteFunc(application.Get("volumeMounts").Items(), isMark))
	}

	container, err := signalledContainer(spec, s.reload)
	if err != nil || container.Node == nil {
		return err
	}
	spec.Set("shareProcessNamespace", documents.Scalar(true))
	// The folder stays empty. Only the mount counts.
	mark := corev1.VolumeMount{Name: identityVolume, MountPath: sidecar.SignalMark, SubPath: "signal", ReadOnly: true}
	return put(container, "volumeMounts", "mountPath", mark)
}
