package informers

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
)

func TestFactoryNeedsOneNamespace(t *testing.T) {
	for _, namespace := range []string{"", " ", "*", "a,b", "a/..", "Team"} {
		if _, err := NewFactory(namespace, &rest.Config{}); err == nil {
			t.Errorf("%q is taken for a namespace", namespace)
		}
	}
}

// requests stands in for a server that never answers.
type requests chan string

func (r requests) RoundTrip(req *http.Request) (*http.Response, error) {
	r <- req.URL.Path + " " + req.URL.Query().Get("labelSelector")
	<-req.Context().Done()
	return nil, io.ErrClosedPipe
}

func TestStoresShareCachesThatSeeEverySecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent := make(requests, 10)
		f, err := NewFactory("team", &rest.Config{Host: "http://api.test", Transport: sent})
		if err != nil {
			t.Fatal(err)
		}
		if secrets, configMaps := f.Secrets().Own(), f.ConfigMaps().Own(); secrets != f.Secrets().Own() || configMaps != f.ConfigMaps().Own() {
			t.Error("a cache is not shared")
		}
		go f.Run(t.Context())
		synctest.Wait()
		var got []string
		for len(sent) > 0 {
			got = append(got, strings.TrimPrefix(<-sent, "/api/v1/namespaces/team/"))
		}
		slices.Sort(got)
		want := []string{"configmaps !certlet.io/managed,!certlet.io/kind", "configmaps certlet.io/managed",
			"secrets !certlet.io/managed", "secrets certlet.io/managed"}
		if !slices.Equal(got, want) {
			t.Errorf("listed %q, want %q", got, want)
		}
	})
}

func TestAConvertedCacheIsNotThePlainOne(t *testing.T) {
	f, err := NewFactory("team", &rest.Config{})
	if err != nil {
		t.Fatal(err)
	}
	services := Resource{Group: f.client.CoreV1().RESTClient(), Name: "services"}
	if For[*corev1.Service](f, services) == Converted(f, services, func(s *corev1.Service) *corev1.Service { return s }) {
		t.Error("the conversion would be ignored")
	}
}
