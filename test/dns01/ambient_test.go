package dns01_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/issuer/acme/dns01"
)

func TestAmbientCredentials(t *testing.T) {
	f := setUp(t)
	api, _ := f.route53()
	config := spec.DNS01{Route53: &spec.Route53{}}
	tokenFile := filepath.Join(t.TempDir(), "token")
	f.check(os.WriteFile(tokenFile, []byte(api.WebIdentityToken), 0o600))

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
	keys := fmt.Sprintf(`{"Code": "Success", "AccessKeyId": %q, "SecretAccessKey": %q, "Expiration": "2999-01-01T00:00:00Z"}`,
		api.AccessKeyID, api.SecretAccessKey)
	const roles, session = "GET /latest/meta-data/iam/security-credentials/", "X-Aws-Ec2-Metadata-Token"
	mux.HandleFunc("PUT /latest/api/token", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(session+"-Ttl-Seconds", r.Header.Get(session+"-Ttl-Seconds"))
		_, _ = fmt.Fprint(w, "session")
	})
	answer(roles+"{$}", session, "session", "node")
	answer(roles+"node", session, "session", keys)
	answer("GET /v1/credentials", "Authorization", api.WebIdentityToken, keys)
	local := httptest.NewServer(mux)
	defer local.Close()

	f.env.Ambient = true
	f.fails(f.provider(config).Present(t.Context(), challenge("none")), "it has none")
	for name, env := range map[string]map[string]string{
		"environment":  {"AWS_ACCESS_KEY_ID": api.AccessKeyID, "AWS_SECRET_ACCESS_KEY": api.SecretAccessKey},
		"web identity": {"AWS_WEB_IDENTITY_TOKEN_FILE": tokenFile, "AWS_ROLE_ARN": api.Role, "AWS_REGION": "eu-west-1"},
		"pod identity": {
			"AWS_CONTAINER_CREDENTIALS_FULL_URI": local.URL + "/v1/credentials", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": tokenFile,
		},
		"node": {"AWS_EC2_METADATA_SERVICE_ENDPOINT": local.URL, "AWS_EC2_METADATA_DISABLED": "false"},
	} {
		t.Run(name, func(t *testing.T) {
			for variable, value := range env {
				t.Setenv(variable, value)
			}
			f := *f
			f.T, f.env.State = t, new(sync.Map)
			record := challenge(name)
			f.check(f.provider(config).Present(t.Context(), record))
			f.check(f.resolver.Check(t.Context(), record))

			f.env.Ambient = false
			_, err := dns01.New(t.Context(), &config, f.env)
			f.fails(err, "--issuer-ambient-credentials")
		})
	}
}

func TestARoleIsAssumedOnceForManySyncs(t *testing.T) {
	f := setUp(t)
	api, config := f.route53()
	api.RoleOnly, config.Route53.Role, config.Route53.HostedZoneID = true, api.Role, api.ZoneID(zone)
	f.check(f.provider(config).Present(t.Context(), challenge("a")))
	f.check(f.provider(config).CleanUp(t.Context(), challenge("a")))
	if api.Sessions() != 1 {
		t.Errorf("it took %d sessions", api.Sessions())
	}
}

func TestAnEchoedWebIdentityIsHidden(t *testing.T) {
	f := withoutDNS(t)
	token, tokenFile := strings.Repeat("eyJ0b2tlbiI6MX0.", 40), filepath.Join(t.TempDir(), "token")
	f.check(os.WriteFile(tokenFile, []byte(token), 0o600))
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", tokenFile)
	t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/dns")
	f.api = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "<ErrorResponse><Error><Code>C</Code><Message>bad "+token+"</Message></Error></ErrorResponse>", http.StatusForbidden)
	})
	f.env.Ambient = true
	f.fails(f.provider(spec.DNS01{Route53: &spec.Route53{}}).Present(t.Context(), challenge("a")), "of certlet's pod", "C: bad [hidden]")
}
