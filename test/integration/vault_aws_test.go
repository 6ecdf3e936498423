package integration

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/certlet/certlet/test/dnsapi"
	"github.com/certlet/certlet/test/pebble"
	"github.com/certlet/certlet/test/rig"
	"github.com/certlet/certlet/test/vault"
)

func TestVaultAWSLoginBehindAProxy(t *testing.T) {
	team := rig.Parallel(t)
	v, aws := vault.Start(team), dnsapi.NewRoute53(nil)
	aws.Trusts = func(token string) bool { return isTokenOf(team, "aws", token, dnsapi.STSHost) }
	impersonate(team, map[string]http.Handler{"sts.us-east-1.amazonaws.com": aws})
	sts := httptest.NewServer(aws)
	defer sts.Close()
	v.Write("sys/auth/aws", vault.Params{"type": "aws"})
	v.Write("auth/aws/config/client", vault.Params{"sts_endpoint": sts.URL, "iam_endpoint": sts.URL, "sts_region": "us-east-1",
		"access_key": aws.AccessKeyID, "secret_key": aws.SecretAccessKey, "iam_server_id_header_value": "corp"})
	v.Write("auth/aws/role/web", vault.Params{"auth_type": "iam", "bound_iam_principal_arn": aws.Role,
		"resolve_aws_unique_ids": false, "token_policies": "certlet"})
	forward := httputil.NewSingleHostReverseProxy(rig.Must(url.Parse(v.URL)))
	forward.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: rig.Pool(v.CABundle)}}
	proxy := httptest.NewServer(http.StripPrefix("/vault", forward))
	defer proxy.Close()

	team.Confidential(aws.SecretAccessKey)
	team.Env = append(team.Env, "AWS_ACCESS_KEY_ID="+aws.AccessKeyID, "AWS_SECRET_ACCESS_KEY="+aws.SecretAccessKey, "AWS_REGION=us-east-1")
	team.Kubectl("create", "serviceaccount", "aws")
	team.Kubectl("annotate", "serviceaccount", "aws", "certlet.io/send-to=127.0.0.1/vault,sts.amazonaws.com")
	team.Run("--issuer-service-accounts=aws", "--issuer-ambient-credentials", "--issuer-ambient-send-to=127.0.0.1/vault")
	account := fmt.Sprintf("vaultHeaderValue: corp, iamRoleArn: %q, serviceAccountRef: {name: aws}", aws.Role)
	for name, tc := range map[string]struct{ path, login, want string }{
		"account":       {"/vault/", account, "Ready=True"},
		"pod":           {"/vault", "vaultHeaderValue: corp", "Ready=True"},
		"header":        {"/vault", "vaultHeaderValue: other", "VaultLoginFailed"},
		"account-other": {"/other", account, "ServiceAccount aws is not meant for 127.0.0.1/other"},
		"pod-other":     {"", "", "--issuer-ambient-send-to=127.0.0.1/vault,127.0.0.1"},
	} {
		team.Put(name+".issuer", fmt.Sprintf("vault: {server: %q, path: pki/sign/web, auth: {aws: {role: web, %s}}}",
			proxy.URL+tc.path, tc.login))
		putFrom(team, name, "issuerRef: {name: "+name+"}")
		team.Await(name+".certificate", tc.want)
	}
}

func TestACMEIssuersThatConvertAndCannotWork(t *testing.T) {
	team := rig.Parallel(t)
	internet := team.Internet(pebble.Config{})
	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	team.Run(internet.Flags...)
	team.Put("plain.issuer", "acme: {server: 'http://ca.example.test', privateKeySecretRef: {name: plain}}")
	team.Put("local.issuer", fmt.Sprintf("acme: {server: %q, privateKeySecretRef: {name: local}}", plain.URL))
	putFrom(team, "web", internet.Issuer("public", "{http01: {gatewayHTTPRoute: {}}}"))
	team.NotReady("plain.issuer", "InsecureServer", "give its https URL")
	team.NotReady("local.issuer", "RegistrationFailed", "404")
	team.NotReady("web.certificate", "NoParentRefs", "add parentRefs")
}
