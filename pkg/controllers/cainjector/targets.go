package cainjector

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// kind is one of the four that have a caBundle.
type kind struct {
	schema.GroupVersionResource
	// places finds the caBundle fields of an object.
	places func(*injectable) []place
	// onlyCABundle is true, in CEL, of an update that changes nothing else below the top level.
	onlyCABundle string
}

// place is a caBundle's JSON pointer and present value.
type place struct {
	path  string
	value []byte
}

// injectable is those fields, for any kind.
type injectable struct {
	metav1.ObjectMeta `json:"metadata"`
	Webhooks          []webhook `json:"webhooks"`
	Spec              struct {
		CABundle   []byte `json:"caBundle"`
		Conversion struct {
			Webhook *webhook `json:"webhook"`
		} `json:"conversion"`
	} `json:"spec"`
}

type webhook struct {
	ClientConfig struct {
		CABundle []byte `json:"caBundle"`
	} `json:"clientConfig"`
}

var kinds = []kind{
	webhookConfiguration("validatingwebhookconfigurations"),
	webhookConfiguration("mutatingwebhookconfigurations"),
	{
		GroupVersionResource: schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"},
		places: func(obj *injectable) []place {
			if hook := obj.Spec.Conversion.Webhook; hook != nil {
				return []place{{"/spec/conversion/webhook/clientConfig/caBundle", hook.ClientConfig.CABundle}}
			}
			return nil
		},
		onlyCABundle: sameBut("object", "oldObject", "spec", "conversion", "webhook", "clientConfig", "caBundle"),
	},
	{
		GroupVersionResource: schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"},
		places:               func(obj *injectable) []place { return []place{{"/spec/caBundle", obj.Spec.CABundle}} },
		onlyCABundle:         sameBut("object", "oldObject", "spec", "caBundle"),
	},
}

func webhookConfiguration(resource string) kind {
	return kind{
		GroupVersionResource: schema.GroupVersionResource{Group: "admissionregistration.k8s.io", Version: "v1", Resource: resource},
		places: func(obj *injectable) (places []place) {
			for i, hook := range obj.Webhooks {
				places = append(places, place{fmt.Sprintf("/webhooks/%d/clientConfig/caBundle", i), hook.ClientConfig.CABundle})
			}
			return places
		},
		// A webhook's name is unique within its configuration.
		onlyCABundle: sameBut("object", "oldObject", "webhooks") + " &&\n" +
			"has(object.webhooks) && object.webhooks.map(w, w.name) == oldObject.webhooks.map(w, w.name) &&\n" +
			"object.webhooks.all(w, oldObject.webhooks.all(o, o.name != w.name ||\n" + sameBut("w", "o", "clientConfig", "caBundle") + "))",
	}
}

// target is an object of --inject-targets.
type target struct {
	*kind
	name string
}

func (t target) String() string { return strings.TrimSuffix(t.Resource, "s") + "/" + t.name }

// parseTarget reads kind/name, as kubectl get -o name prints it too.
func parseTarget(text string) (target, error) {
	kindName, name, _ := strings.Cut(strings.TrimSpace(text), "/")
	kindName, _, _ = strings.Cut(strings.ToLower(kindName), ".")
	for i, k := range kinds {
		if (k.Resource == kindName || k.Resource == kindName+"s") && name != "" && !strings.ContainsAny(name, "* ") &&
			len(content.IsPathSegmentName(name)) == 0 {
			return target{&kinds[i], name}, nil
		}
	}
	return target{}, fmt.Errorf("--inject-targets: %q is not validatingwebhookconfiguration/NAME, "+
		"mutatingwebhookconfiguration/NAME, customresourcedefinition/NAME or apiservice/NAME", text)
}
