package dns01

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

const (
	ecsAgent        = "169.254.170.2"
	instanceService = "http://169.254.169.254"
	metadataTimeout = 5 * time.Second
)

// ambientKeys tries the sources that a pod can have, in the order of AWS's SDKs.
func (a *awsAccount) ambientKeys(ctx context.Context) (aws.Credentials, error) {
	env := func(name string) string { return strings.TrimSpace(os.Getenv("AWS_" + name)) }
	switch {
	case env("ACCESS_KEY_ID") != "" && env("SECRET_ACCESS_KEY") != "":
		return aws.Credentials{AccessKeyID: env("ACCESS_KEY_ID"), SecretAccessKey: env("SECRET_ACCESS_KEY"), SessionToken: env("SESSION_TOKEN")}, nil
	case env("WEB_IDENTITY_TOKEN_FILE") != "":
		token, err := os.ReadFile(env("WEB_IDENTITY_TOKEN_FILE"))
		if err != nil {
			return aws.Credentials{}, err
		}
		form := url.Values{"Action": {"AssumeRoleWithWebIdentity"}, "RoleArn": {env("ROLE_ARN")}, "WebIdentityToken": {strings.TrimSpace(string(token))}}
		return a.assume(ctx, form, aws.Credentials{})
	case env("CONTAINER_CREDENTIALS_RELATIVE_URI") != "":
		return metadataKeys(ctx, "http://"+ecsAgent+env("CONTAINER_CREDENTIALS_RELATIVE_URI"), nil)
	case env("CONTAINER_CREDENTIALS_FULL_URI") != "":
		return agentKeys(ctx, env("CONTAINER_CREDENTIALS_FULL_URI"), env("CONTAINER_AUTHORIZATION_TOKEN"), env("CONTAINER_AUTHORIZATION_TOKEN_FILE"))
	case !strings.EqualFold(env("EC2_METADATA_DISABLED"), "true"):
		return instanceKeys(ctx, strings.TrimSuffix(cmp.Or(env("EC2_METADATA_SERVICE_ENDPOINT"), instanceService), "/"))
	}
	return aws.Credentials{}, errors.New("it has none; give certlet's ServiceAccount an AWS role, or give the solver an access key")
}

// agentKeys asks the agent of EKS Pod Identity.
func agentKeys(ctx context.Context, address, token, tokenFile string) (aws.Credentials, error) {
	if u, err := url.Parse(address); err != nil || u.Scheme != "https" && !onThisNode(u.Hostname()) {
		return aws.Credentials{}, errors.New("AWS_CONTAINER_CREDENTIALS_FULL_URI must use https, a loopback address, or that of the EKS or ECS agent")
	}
	if tokenFile != "" {
		data, err := os.ReadFile(tokenFile)
		if err != nil {
			return aws.Credentials{}, err
		}
		token = strings.TrimSpace(string(data))
	}
	return metadataKeys(ctx, address, http.Header{"Authorization": {token}})
}

func onThisNode(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || slices.Contains([]string{"localhost", ecsAgent, "169.254.170.23", "fd00:ec2::23"}, host)
}

// instanceKeys asks version 2 of EC2's instance metadata service for the node's role.
func instanceKeys(ctx context.Context, service string) (aws.Credentials, error) {
	token, err := metadata(ctx, http.MethodPut, service+"/latest/api/token", http.Header{"X-Aws-Ec2-Metadata-Token-Ttl-Seconds": {"60"}})
	if err != nil {
		return aws.Credentials{}, err
	}
	roles, header := service+"/latest/meta-data/iam/security-credentials/", http.Header{"X-Aws-Ec2-Metadata-Token": {token}}
	role, err := metadata(ctx, http.MethodGet, roles, header)
	if err != nil {
		return aws.Credentials{}, err
	}
	return metadataKeys(ctx, roles+url.PathEscape(role), header)
}

func metadataKeys(ctx context.Context, address string, header http.Header) (aws.Credentials, error) {
	body, err := metadata(ctx, http.MethodGet, address, header)
	if err != nil {
		return aws.Credentials{}, err
	}
	var keys struct{ AccessKeyID, SecretAccessKey, Token string }
	if json.Unmarshal([]byte(body), &keys) != nil || keys.AccessKeyID == "" || keys.SecretAccessKey == "" {
		return aws.Credentials{}, errors.New("the metadata service's answer holds no credentials")
	}
	return aws.Credentials{AccessKeyID: keys.AccessKeyID, SecretAccessKey: keys.SecretAccessKey, SessionToken: keys.Token}, nil
}

// metadata uses no proxy, which would answer for its own node.
func metadata(ctx context.Context, method, address string, header http.Header) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return "", err
	}
	if header != nil {
		request.Header = header
	}
	status, body, err := send(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: metadataTimeout}, request)
	if err == nil && status != http.StatusOK {
		err = &refusal{status: status, message: "refused by " + request.URL.Host}
	}
	return strings.TrimSpace(string(body)), err
}
