package dns01

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestInstanceKeysUseASession(t *testing.T) {
	const roles = "GET /latest/meta-data/iam/security-credentials/"
	local := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch call := r.Method + " " + r.URL.Path; {
		case call == "PUT /latest/api/token" && r.Header.Get("X-aws-ec2-metadata-token-ttl-seconds") != "":
			_, _ = fmt.Fprint(w, "session")
		case r.Header.Get("X-aws-ec2-metadata-token") != "session":
			w.WriteHeader(http.StatusUnauthorized)
		case call == roles:
			_, _ = fmt.Fprintln(w, "node")
		case call == roles+"node":
			_, _ = fmt.Fprint(w, `{"Code": "Success", "AccessKeyId": "id", "SecretAccessKey": "secret", "Token": "token"}`)
		}
	}))
	defer local.Close()
	keys, err := instanceKeys(t.Context(), local.URL)
	if err != nil || keys.AccessKeyID != "id" || keys.SecretAccessKey != "secret" || keys.SessionToken != "token" {
		t.Errorf("got %+v, %v", keys, err)
	}
}
