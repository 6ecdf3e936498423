package kubeconfigs

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A credential works only in the cluster that it was made for, so its stored form is pinned here.
func TestAStoredCredentialOpens(t *testing.T) {
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{
			"certlet.io/credential": `{"issued":"2030-01-01T00:00:00Z","expires":"2030-01-01T10:00:00Z",` +
				`"validity":"24h0m0s","seal":"acb7bf7dffbff102"}`,
		}},
		Data: map[string][]byte{"token": []byte("token")},
	}
	stored := readCredential(secret, identity{id: "uid"})
	if stored == nil || !stored.renewal().Equal(time.Date(2030, 1, 1, 8, 0, 0, 0, time.UTC)) ||
		time.Duration(stored.Validity) != 24*time.Hour {
		t.Errorf("got %+v", stored)
	}
	if readCredential(secret, identity{id: "another"}) != nil {
		t.Error("it counts for another ServiceAccount too")
	}
}
