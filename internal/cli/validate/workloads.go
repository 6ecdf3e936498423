package validate

import (
	"maps"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/cli/inject"
	"github.com/certlet/certlet/internal/derived"
	"github.com/certlet/certlet/internal/pods"
)

// restartedKinds are the workloads on which the daemon reads certlet.io/restart-on-renewal.
var restartedKinds = []string{"Deployment", "StatefulSet", "DaemonSet"}

// checkWorkload checks the annotations of a workload and its pods as the daemon and certlet inject would.
// It reports whether there are any for certlet to read.
func checkWorkload(obj documents.Node) (ours bool, _ error) {
	isRestarted := slices.Contains(restartedKinds, obj.Get("kind").Text())
	if !isRestarted && !inject.PodTemplate(obj).IsMapping() {
		return false, nil
	}

	ofWorkload := obj.Get("metadata", "annotations").Strings()
	ofPods := podAnnotations(obj)
	if _, err := derived.Check("Pod", ofPods); err != nil {
		return true, err
	}
	if isRestarted {
		_, err := pods.ParseRestart(ofWorkload, ofPods)
		hasVariables := len(documents.Variables(ofWorkload[names.RestartAnnotation]+ofPods[names.RestartAnnotation])) > 0
		if err != nil && !hasVariables {
			return true, err
		}
	}
	if len(variablesIn(ofPods)) == 0 {
		if err := inject.CheckAnnotations(obj); err != nil {
			return true, err
		}
	}
	return len(certletsKeys(ofWorkload)) > 0 || len(certletsKeys(ofPods)) > 0, nil
}

func podAnnotations(obj documents.Node) map[string]string {
	return inject.PodTemplate(obj).Get("metadata", "annotations").Strings()
}

// certletsKeys returns the sorted keys of the annotations that are for certlet to read.
func certletsKeys(annotations map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(annotations)), func(key string) bool {
		return !strings.HasPrefix(key, names.Prefix) || key == names.StatusAnnotation
	})
}

// variablesIn returns the variables, such as ${NAME}, in the annotations that certlet reads.
func variablesIn(annotations map[string]string) (found []string) {
	for _, key := range certletsKeys(annotations) {
		found = append(found, documents.Variables(annotations[key])...)
	}
	return found
}
