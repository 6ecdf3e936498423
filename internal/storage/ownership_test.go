package storage

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/pkg/controllers"
)

var (
	web    = objects.ID{Kind: objects.Certificate, Name: "web"}
	api    = objects.ID{Kind: objects.Certificate, Name: "api"}
	bundle = objects.ID{Kind: objects.Bundle, Name: "web"}
	secret = []byte("hunter2")
)

func usersSecret(data Data, annotations map[string]string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "s", Annotations: annotations},
		Type: corev1.SecretTypeOpaque, Data: data}
}

func TestCheckSecret(t *testing.T) {
	bought := func(key, value string) *corev1.Secret {
		return usersSecret(Data{"k": secret}, map[string]string{key: value})
	}
	writtenBy := func(owner objects.ID) *corev1.Secret {
		return SecretWith(usersSecret(nil, nil), "s", owner, Data{"k": secret})
	}
	token, immutable := usersSecret(nil, nil), writtenBy(web)
	token.Type, immutable.Immutable = corev1.SecretTypeServiceAccountToken, new(true)
	const adopt = "kubectl annotate -n team secret s certlet.io/adopt=true"
	for name, c := range map[string]struct {
		secret            *corev1.Secret
		wanted, inherited bool
		refusal           string
	}{
		"absent":                    {},
		"empty key, beside another": {secret: usersSecret(Data{"k": {}, "other": secret}, nil)},
		"its own":                   {secret: writtenBy(web), wanted: true},
		"bought":                    {secret: bought("a", "b"), refusal: adopt},
		"adopted":                   {secret: bought(names.AdoptAnnotation, " True ")},
		"not adopted":               {secret: bought(names.AdoptAnnotation, "false"), refusal: adopt + " --overwrite"},
		"damaged record":            {secret: bought(names.KeysAnnotation, "{"), refusal: adopt},
		"cert-manager's":            {secret: bought("a", "b"), inherited: true},
		"a rival's":                 {secret: writtenBy(api), wanted: true, refusal: "Certificate/api already writes k"},
		"a deleted rival's":         {secret: writtenBy(api)},
		"another kind's":            {secret: writtenBy(bundle), inherited: true, refusal: adopt},
		"a token":                   {secret: token, refusal: "another purpose"},
		"immutable":                 {secret: immutable, refusal: "is immutable"},
	} {
		err := Claim{Owner: web, Keys: []string{"k"}, Wants: func(objects.ID) bool { return c.wanted },
			Inherited: c.inherited}.CheckSecret(c.secret)
		if err == nil && c.refusal == "" {
			continue
		}
		if p := controllers.AsProblem(err); p == nil || c.refusal == "" || !strings.Contains(p.Message, c.refusal) ||
			strings.Contains(p.Message, string(secret)) {
			t.Errorf("%s: got %v, want %q and no content", name, err, c.refusal)
		}
	}
}

func TestCheckConfigMapGuardsBothKindsOfData(t *testing.T) {
	for _, cm := range []*corev1.ConfigMap{{Data: map[string]string{"k": "a"}}, {BinaryData: Data{"k": {0xff}}}} {
		if (Claim{Owner: bundle, Keys: []string{"k"}}).CheckConfigMap(cm) == nil {
			t.Errorf("may overwrite %v", cm)
		}
	}
}

func TestOwnersWriteOnlyTheirKeys(t *testing.T) {
	original := usersSecret(Data{"password": secret}, nil)
	s := SecretWith(original, "s", web, Data{"a": secret, "dropped": secret, "absent": secret, "taken": secret})
	s = SecretWith(s, "s", bundle, Data{"b": secret, "taken": secret})
	data := Data{"a": secret, "absent": nil}
	s = SecretWith(s, "s", web, data)
	if got := slices.Sorted(maps.Keys(s.Data)); !slices.Equal(got, []string{"a", "b", "password", "taken"}) {
		t.Errorf("holds %v", got)
	}
	if got, want := Owners(s), (map[string]objects.ID{"a": web, "b": bundle, "taken": bundle}); !maps.Equal(got, want) {
		t.Errorf("owners are %v, want %v", got, want)
	}
	if !equality.Semantic.DeepEqual(SecretWith(s, "s", web, data), s) || len(original.Data) != 1 || original.Annotations != nil {
		t.Error("the same data made a change, or the original was changed")
	}
}

func TestTheOwnersInABackupAreMergedWithTheLiveOnes(t *testing.T) {
	backup := SecretWith(nil, "s", bundle, Data{"early": secret, "passed-on": secret})
	live := SecretWith(backup, "s", web, Data{"late": secret, "passed-on": secret})
	SetOwnersAside(backup)
	if !MayHaveOwner(backup, objects.Bundle) || MayHaveOwner(backup, objects.Certificate) {
		t.Errorf("the kind of the owner does not show in %v", backup.Annotations)
	}

	maps.Copy(live.Annotations, backup.Annotations)
	want := map[string]objects.ID{"early": bundle, "passed-on": bundle, "late": web}
	if got := Owners(live); !maps.Equal(got, want) {
		t.Errorf("after the restore the owners are %v, want %v", got, want)
	}

	want["early"] = web
	if got := Owners(SecretWith(live, "s", web, Data{"early": secret, "late": secret})); !maps.Equal(got, want) {
		t.Errorf("after the next write the owners are %v, want %v", got, want)
	}
}

func TestShared(t *testing.T) {
	for name, c := range map[string]struct {
		before *corev1.Secret
		want   bool
	}{
		"new":            {nil, false},
		"placeholder":    {usersSecret(Data{"k": secret, "other": {}}, nil), false},
		"with a user's":  {usersSecret(Data{"other": secret}, nil), true},
		"adopted":        {usersSecret(Data{"other": secret}, map[string]string{names.AdoptAnnotation: "true"}), false},
		"cert-manager's": {usersSecret(Data{"other": secret}, map[string]string{names.CertManagerCertificateName: "web"}), false},
	} {
		if got := Shared(SecretWith(c.before, "s", web, Data{"k": secret})); got != c.want {
			t.Errorf("%s: shared is %t", name, got)
		}
	}
}

func TestConfigMapKeepsEachKeyInOnePlace(t *testing.T) {
	cm := ConfigMapWith(&corev1.ConfigMap{Data: map[string]string{"user": "u"}}, "c", bundle,
		Data{"a": {0xff}, "b": []byte("b"), "absent": []byte("c")})
	cm = ConfigMapWith(cm, "c", bundle, Data{"a": []byte("a"), "b": {0xff}, "absent": nil})
	if !maps.Equal(cm.Data, map[string]string{"user": "u", "a": "a"}) || len(cm.BinaryData) != 1 || cm.BinaryData["b"] == nil {
		t.Errorf("got %v and %v", cm.Data, cm.BinaryData)
	}
}
