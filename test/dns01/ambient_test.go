package dns01_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/certlet/certlet/internal/dns01"
	"github.com/certlet/certlet/internal/spec"
)

func TestAmbientCredentials(t *testing.T) {
	f := setUp(t)
	api, _ := f.route53()
	config := spec.DNS01{Route53: &spec.Route53{}}
	tokenFile := filepath.Join(t.TempDir(), "token")
	f.check(os.WriteFile(tokenFile, []byte(api.WebIdentityToken+"\n"), 0o600))

	mux := http.NewServeMux()
	answer := func(pattern, header, value, body string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get(header) != value {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			_, _ = fmt.Fprint(w, body)
		})
	}
	keys := fmt.Sprintf(`{"AccessKeyId": %q, "SecretAccessKey": %q}`, api.AccessKeyID, api.SecretAccessKey)
	answer("GET /v1/credentials", "Authorization", api.WebIdentityToken, keys)
	local := httptest.NewServer(mux)
	defer local.Close()

	f.env.Ambient = true
	f.fails(f.provider(config).Present(t.Context(), challenge("none")), "it has none")
	for name, env := range map[string]map[string]string{
		"environment":  {"AWS_ACCESS_KEY_ID": api.AccessKeyID, "AWS_SECRET_ACCESS_KEY": api.SecretAccessKey},
		"web identity": {"AWS_WEB_IDENTITY_TOKEN_FILE": tokenFile, "AWS_ROLE_ARN": api.Role, "AWS_REGION": "eu-west-1"},
		"pod identity": {"AWS_CONTAINER_CREDENTIALS_FULL_URI": local.URL + "/v1/credentials", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": tokenFile},
	} {
		t.Run(name, func(t *testing.T) {
			for variable, value := range env {
				t.Setenv(variable, value)
			}
			f := *f
			f.T = t
			record := challenge(name)
			f.check(f.provider(config).Present(t.Context(), record))
			f.check(f.resolver.Check(t.Context(), record))

			f.env.Ambient = false
			_, err := dns01.New(t.Context(), &config, f.env)
			f.fails(err, "--issuer-ambient-credentials")
		})
	}
}
