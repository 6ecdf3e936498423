package challenges

import (
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"
)

func TestPathsLeaveAnIngressAsTheyFoundIt(t *testing.T) {
	for rules, want := range map[string]string{
		"[{host: other, http: {paths: [path: /]}}]":              "web /b /a, other /",
		"[{host: other}, {host: web, http: {paths: [path: /]}}]": "other, web /b /a /",
		"[{host: web}]":                "web /b /a",
		"[{http: {paths: [path: /]}}]": "web /b /a,  /",
	} {
		found := new(networkingv1.Ingress)
		if err := yaml.Unmarshal([]byte(rules), &found.Spec.Rules); err != nil {
			t.Fatal(err)
		}
		ingress := found.DeepCopy()
		add := func(path string) bool { return addPath(ingress, "web", networkingv1.HTTPIngressPath{Path: path}) }
		if !add("/a") || !add("/b") || add("/a") || describe(ingress) != want {
			t.Errorf("%s: got %q, want %q", rules, describe(ingress), want)
		}
		removed := removePath(ingress, "/a") && removePath(ingress, "/b") && !removePath(ingress, "/a")
		if !removed || !equality.Semantic.DeepEqual(ingress, found) {
			t.Errorf("%s: left as %v", rules, ingress)
		}
	}
}

func describe(ingress *networkingv1.Ingress) string {
	var rules []string
	for _, rule := range ingress.Spec.Rules {
		text := rule.Host
		for i := 0; rule.HTTP != nil && i < len(rule.HTTP.Paths); i++ {
			text += " " + rule.HTTP.Paths[i].Path
		}
		rules = append(rules, text)
	}
	return strings.Join(rules, ", ")
}
