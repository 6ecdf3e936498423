package manual

import "testing"

func TestOnlyWhatMustVaryIsForgiven(t *testing.T) {
	for _, c := range []struct {
		page   string
		result Result
		want   bool
	}{
		{"web   true   89d", Result{Stdout: "web true 90d\n"}, true},
		{"web true 89d", Result{Stdout: "web false 89d\n"}, false},
		{"web true 89d", Result{Stdout: "web true 29d\n"}, false},
		{"age 2s", Result{Stdout: "age 1m10s"}, true},
		{"until 2026-01-02T03:04:05Z", Result{Stdout: "until 2031-11-12T13:14:15Z"}, true},
		{"notAfter=Mar  1 10:00:00 2027 GMT", Result{Stdout: "notAfter=Apr 11 11:11:11 2030 GMT"}, true},
		{"serial 1f2e3d4c5b6a", Result{Stdout: "serial 998877665544aa"}, true},
		{"CN = certlet-ca RVZ76MVE", Result{Stdout: "CN=certlet-ca 6BH423ZU"}, true},
		{"CN=certlet-ca RVZ76MVE", Result{Stdout: "CN=corp RVZ76MVE"}, false},
		{"2 certificates", Result{Stdout: "3 certificates"}, false},
		{"a\n  b", Result{Stdout: "a\nb"}, false},
		{"a", Result{Stdout: "a\nb"}, false},
		{"a\nb", Result{Stdout: "a"}, false},
		{"a\n...\nd", Result{Stdout: "a\nb\nc\nd"}, true},
		{"a\n...\nd", Result{Stdout: "a\nb\nc"}, false},
		{"done", Result{Stdout: "done", Stderr: "waiting for web"}, true},
		{"waiting for web\ndone", Result{Stdout: "done", Stderr: "waiting for web"}, true},
		{"waiting for web\ndone", Result{Stdout: "done"}, false},
		{"done", Result{Stdout: "done", Stderr: "note: make a backup"}, false},
		{"", Result{Stderr: "waiting\nit failed", Status: 2}, false},
		{"it failed", Result{Stderr: "waiting\nit failed", Status: 2}, true},
	} {
		if got := c.result.Matches(splitLines(c.page)); got != c.want {
			t.Errorf("%q against %+v: got %t", c.page, c.result, got)
		}
	}
}
