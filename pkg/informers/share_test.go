package informers

import (
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
)

func TestObjectsShareOnlyWhatIsEqual(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := feed(t)
		add := func(name, version, group, roots string) *corev1.Secret {
			s := secret(name, version, group)
			s.Data = map[string][]byte{"ca.crt": []byte(roots)}
			f.deliver(watch.Added, s)
			if s = f.Get(t.Context(), name); s.Labels["group"] != group || string(s.Data["ca.crt"]) != roots {
				t.Errorf("%s has the labels %v and the roots %s", name, s.Labels, s.Data["ca.crt"])
			}
			return s
		}
		b, c := add("b", "2", "x", "old"), add("c", "3", "x", "old")
		add("d", "4", "y", "new")
		if &b.Data["ca.crt"][0] != &c.Data["ca.crt"][0] {
			t.Error("equal roots are held twice")
		}
	})
}

func TestOnlyTheAnswerToAWriteStandsInForItsWatchEvent(t *testing.T) {
	for name, c := range map[string]struct {
		exact     bool
		delivered string
		kept      bool
	}{
		"the answer":      {true, "2", true},
		"a later version": {true, "3", false},
		"a caller's copy": {false, "2", false},
	} {
		synctest.Test(t, func(t *testing.T) {
			f, written := feed(t), secret("a", "2", "x")
			f.wrote(write[*corev1.Secret]{object: written, exact: c.exact})
			f.deliver(watch.Modified, secret("a", c.delivered, "x"))
			if kept := f.Get(t.Context(), "a") == written; kept != c.kept {
				t.Errorf("%s is kept: %t", name, kept)
			}
		})
	}
}
