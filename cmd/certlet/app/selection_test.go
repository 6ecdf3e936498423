package app

import (
	"strings"
	"testing"

	"github.com/certlet/certlet/pkg/controllers"
)

func TestSelect(t *testing.T) {
	known := []controllers.Descriptor{{Name: "a"}, {Name: "b"}, {Name: "extra", OptIn: true}}
	for flag, want := range map[string]string{
		"*": "a b", "*,extra": "a b extra", "-a,*": "b", "*,-extra": "a b", "extra,a,a": "a extra", " A , b,": "a b",
	} {
		enabled, err := selectControllers(known, strings.Split(flag, ","))
		var got []string
		for _, d := range enabled {
			got = append(got, d.Name)
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q: got %v, %v; want %s", flag, got, err, want)
		}
	}
	for flag, want := range map[string]string{
		"": "enables nothing", "-a": "add *", "*,-a,-b": "enables nothing", "a,-a": "both a and -a",
		"c": "choose from a, b, extra", "*,-c": "no controller", "-*": "no controller",
	} {
		if _, err := selectControllers(known, strings.Split(flag, ",")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got error %v, want one with %q", flag, err, want)
		}
	}
	if _, err := selectControllers(append(known, known[0]), []string{"*"}); err == nil {
		t.Error("two controllers may share a name")
	}
}
