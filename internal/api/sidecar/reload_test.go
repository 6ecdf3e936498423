package sidecar

import (
	"strings"
	"testing"
)

func TestParseReload(t *testing.T) {
	for _, c := range []struct{ text, flag, container, problem string }{
		{text: ""},
		{text: " None\r\n", flag: "none"},
		{text: "SIGHUP", flag: "SIGHUP"},
		{text: "hup", flag: "SIGHUP"},
		{text: "SigUsr2 : Proxy ", flag: "SIGUSR2", container: "proxy"},
		{text: "HTTP://localhost:9090/-/reload?a=b", flag: "http://localhost:9090/-/reload?a=b"},
		{text: "http://[::1]:80/", flag: "http://[::1]:80/"},
		{text: "SIGKILL", problem: "one of the signals [SIGALRM SIGHUP"},
		{text: "true", problem: "is not none"},
		{text: "localhost:9090/reload", problem: "must begin with http://localhost"},
		{text: "https://localhost/", problem: "must begin with http://localhost"},
		{text: "http://localhost.example.com/", problem: "only its own pod"},
		{text: "http://10.0.0.1/", problem: "only its own pod"},
		{text: "http://admin:hunter2@localhost/", problem: "a password"},
	} {
		got, err := ParseReload(c.text)
		if c.problem != "" {
			if err == nil || !strings.Contains(err.Error(), c.problem) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%q: got %v, want an error with %q", c.text, err, c.problem)
			}
			continue
		}
		if err != nil || got.String() != c.flag || got.Container != c.container {
			t.Errorf("%q: got %q for container %q, and %v", c.text, got, got.Container, err)
		}
	}
}

func TestParseFormats(t *testing.T) {
	for text, want := range map[string]bool{"": false, "pem": false, "pkcs12": true, " PEM, PKCS#12\n": true} {
		if got, err := ParseFormats(text); err != nil || got.PKCS12 != want {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	if _, err := ParseFormats("jks"); err == nil || !strings.Contains(err.Error(), "write pkcs12") {
		t.Errorf("jks: got %v", err)
	}
}
