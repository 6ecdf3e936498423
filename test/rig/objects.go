package rig

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"

	"github.com/certlet/certlet/internal/api/objects"
)

// Object returns the ConfigMap for an id such as "web.certificate".
func Object(id, spec string) *corev1.ConfigMap {
	kind := id[strings.LastIndex(id, ".")+1:]
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: id, Labels: map[string]string{"certlet.io/kind": kind}},
		Data:       map[string]string{"spec": spec},
	}
}

// Put creates an object, or changes its spec.
func (t *Team) Put(id, spec string) {
	t.Helper()
	configMaps := t.Client.CoreV1().ConfigMaps(t.Namespace)
	_, err := configMaps.Create(t.Context(), Object(id, spec), metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		_, err = configMaps.Patch(t.Context(), id, types.MergePatchType, Must(json.Marshal(Object(id, spec))), metav1.PatchOptions{})
	}
	t.Check(err)
}

// Delete deletes an object, or any other ConfigMap.
func (t *Team) Delete(id string) {
	t.Helper()
	t.Check(t.Client.CoreV1().ConfigMaps(t.Namespace).Delete(t.Context(), id, metav1.DeleteOptions{}))
}

// Await waits until an object's status describes its spec, and has a condition
// that reads "Type=Status Reason: message" with all of parts in it.
func (t *Team) Await(id string, parts ...string) objects.Status {
	t.Helper()
	var status objects.Status
	t.Eventually(func() error {
		cm, err := t.Client.CoreV1().ConfigMaps(t.Namespace).Get(t.Context(), id, metav1.GetOptions{})
		if err != nil {
			return err
		}
		obj := objects.FromConfigMap(cm)
		status = obj.Status()
		for _, c := range status.Conditions {
			if status.SpecHash == obj.SpecHash && Holds(fmt.Sprintf("%s=%s %s: %s", c.Type, c.Status, c.Reason, c.Message), parts...) == nil {
				return nil
			}
		}
		return fmt.Errorf("%s has no condition with %q: %s", id, parts, cm.Annotations["certlet.io/status"])
	})
	return status
}

// Ready waits until the objects are Ready.
func (t *Team) Ready(ids ...string) {
	t.Helper()
	for _, id := range ids {
		t.Await(id, "Ready=True")
	}
}

// NotReady waits until an object is not Ready, with all of parts in the reason and message.
func (t *Team) NotReady(id string, parts ...string) {
	t.Helper()
	t.Await(id, append(parts, "Ready=False")...)
}

// Events returns the namespace's Events, each as "Type Reason Kind/name: message".
func (t *Team) Events() (lines []string) {
	for _, e := range Must(t.Client.CoreV1().Events(t.Namespace).List(t.Context(), metav1.ListOptions{})).Items {
		lines = append(lines, fmt.Sprintf("%s %s %s/%s: %s", e.Type, e.Reason, e.InvolvedObject.Kind, e.InvolvedObject.Name, e.Message))
	}
	return lines
}

// AwaitEvent waits for an Event with all of parts in it.
func (t *Team) AwaitEvent(parts ...string) {
	t.Helper()
	t.Eventually(func() error {
		events := t.Events()
		for _, line := range events {
			if Holds(line, parts...) == nil {
				return nil
			}
		}
		return fmt.Errorf("no Event has %q:\n%s", parts, strings.Join(events, "\n"))
	})
}

// Secret waits for a Secret to exist.
func (t *Team) Secret(name string) (secret *corev1.Secret) {
	t.Helper()
	t.Eventually(func() (err error) {
		secret, err = t.Client.CoreV1().Secrets(t.Namespace).Get(t.Context(), name, metav1.GetOptions{})
		return err
	})
	return secret
}

// ConfigMap waits for a ConfigMap to exist.
func (t *Team) ConfigMap(name string) (cm *corev1.ConfigMap) {
	t.Helper()
	t.Eventually(func() (err error) {
		cm, err = t.Client.CoreV1().ConfigMaps(t.Namespace).Get(t.Context(), name, metav1.GetOptions{})
		return err
	})
	return cm
}

// Data is the content of a Secret.
type Data = map[string][]byte

// PutSecret creates a Secret, or replaces its data.
func (t *Team) PutSecret(name string, data Data) {
	t.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}
	_, err := t.Client.CoreV1().Secrets(t.Namespace).Create(t.Context(), secret, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		t.EditSecret(name, func(s *corev1.Secret) { s.Data = data })
		return
	}
	t.Check(err)
}

// EditSecret changes a Secret.
func (t *Team) EditSecret(name string, edit func(*corev1.Secret)) {
	t.Helper()
	t.Check(retry.RetryOnConflict(wait.Backoff{Steps: 100, Duration: 20 * time.Millisecond, Jitter: 1}, func() error {
		secret := t.Secret(name)
		edit(secret)
		_, err := t.Client.CoreV1().Secrets(t.Namespace).Update(t.Context(), secret, metav1.UpdateOptions{})
		return err
	}))
}

// Annotate sets an annotation of a Secret.
func (t *Team) Annotate(secret, key, value string) {
	t.Helper()
	t.EditSecret(secret, func(s *corev1.Secret) { metav1.SetMetaDataAnnotation(&s.ObjectMeta, key, value) })
}

// DeleteSecret deletes a Secret.
func (t *Team) DeleteSecret(name string) {
	t.Helper()
	t.Check(t.Client.CoreV1().Secrets(t.Namespace).Delete(t.Context(), name, metav1.DeleteOptions{}))
}

// NoSecret waits until no Secret's name begins with any of prefixes.
func (t *Team) NoSecret(prefixes ...string) {
	t.Helper()
	t.Eventually(func() error {
		for _, secret := range Must(t.Client.CoreV1().Secrets(t.Namespace).List(t.Context(), metav1.ListOptions{})).Items {
			for _, prefix := range prefixes {
				if strings.HasPrefix(secret.Name, prefix) {
					return fmt.Errorf("Secret %s exists", secret.Name)
				}
			}
		}
		return nil
	})
}

// NoConfigMap waits until there is no such ConfigMap.
func (t *Team) NoConfigMap(name string) {
	t.Helper()
	t.Eventually(func() error {
		if _, err := t.Client.CoreV1().ConfigMaps(t.Namespace).Get(t.Context(), name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("ConfigMap %s exists", name)
		}
		return nil
	})
}

// Backup returns the namespace's objects of some resources, without what the API server assigned.
func (t *Team) Backup(resources string) []unstructured.Unstructured {
	var list unstructured.UnstructuredList
	t.Check(list.UnmarshalJSON([]byte(t.Kubectl("get", resources, "--field-selector=metadata.name!=kube-root-ca.crt", "-o", "json"))))
	for i := range list.Items {
		for _, field := range []string{"namespace", "uid", "resourceVersion", "creationTimestamp"} {
			unstructured.RemoveNestedField(list.Items[i].Object, "metadata", field)
		}
	}
	return list.Items
}

// Manifests returns objects as a YAML stream.
func Manifests(objects []unstructured.Unstructured) (stream string) {
	for _, obj := range objects {
		stream += "---\n" + string(Must(yaml.Marshal(obj.Object)))
	}
	return stream
}

// FillQuota has the API server refuse to create any more of a resource, until lift.
func (t *Team) FillQuota(name corev1.ResourceName) (lift func()) {
	t.Helper()
	t.Refusals = true
	quotas, full := Cluster.Client.CoreV1().ResourceQuotas(t.Namespace), corev1.ResourceList{name: resource.MustParse("0")}
	quota := Must(quotas.Create(t.Context(), &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "full"},
		Spec: corev1.ResourceQuotaSpec{Hard: full}}, metav1.CreateOptions{}))
	// No controller here keeps its status.
	quota.Status = corev1.ResourceQuotaStatus{Hard: full, Used: full}
	Must(quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{}))
	t.Eventually(func() error {
		return Holds(fmt.Sprint(t.Client.CoreV1().RESTClient().Post().Namespace(t.Namespace).Resource(string(name)).
			Param("dryRun", metav1.DryRunAll).Body([]byte(`{"metadata": {"name": "probe"}}`)).
			SetHeader("Content-Type", "application/json").Do(t.Context()).Error()), "exceeded quota")
	})
	return func() { t.Check(quotas.Delete(t.Context(), quota.Name, metav1.DeleteOptions{})) }
}
