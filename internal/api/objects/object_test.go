package objects

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
)

func TestASpecIsParsedAgainOnlyIfItChanged(t *testing.T) {
	configMap := func(kind, spec string) *corev1.ConfigMap {
		return &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: "web", Labels: map[string]string{names.KindLabel: kind}},
			Data:       map[string]string{names.SpecKey: spec},
		}
	}
	const spec = "secretName: web\ndnsNames: [a.example.com]"
	known := FromConfigMap(configMap("Certificate", spec))
	for name, c := range map[string]struct {
		cm     *corev1.ConfigMap
		reused bool
	}{
		"the same":     {configMap("Certificate", spec), true},
		"another spec": {configMap("Certificate", spec+"\nisCA: true"), false},
		"another kind": {configMap("Bundle", spec), false},
	} {
		got := reread(c.cm, known)
		if reused := got.Certificate == known.Certificate; reused != c.reused || !reflect.DeepEqual(got, FromConfigMap(c.cm)) {
			t.Errorf("%s: reused is %t, and it reads as %+v", name, reused, got)
		}
	}
}
