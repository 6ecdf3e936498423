package dns01

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/certlet/certlet/internal/spec"
	"github.com/certlet/certlet/pkg/controllers"
)

// keysLifetime is well within the 15 minutes of the shortest AWS session.
const keysLifetime = 4 * time.Minute

// awsAccount signs requests to AWS. The SDK's generated clients would cost
// every installation more memory than the few calls made here are worth.
type awsAccount struct {
	client *http.Client
	region string
	role   string
	// static is empty when the pod's own identity is used.
	static aws.Credentials

	mu      sync.Mutex
	cached  aws.Credentials
	fetched time.Time
}

func newAWSAccount(ctx context.Context, config *spec.Route53, env Env) (*awsAccount, error) {
	account := &awsAccount{client: env.HTTP, region: config.Region, role: config.Role}
	if config.SecretAccessKey == nil {
		if !env.Ambient {
			return nil, controllers.Problemf("NoCredential", "the route53 solver has no access key; give accessKeyID and secretAccessKeySecretRef, "+
				"or run certlet with --issuer-ambient-credentials to use its pod's AWS identity")
		}
		account.region = cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), config.Region)
		return account, nil
	}
	id := config.AccessKeyID
	if ref := config.AccessKeyIDRef; ref != nil {
		var err error
		if id, err = env.credential(ctx, *ref, ""); err != nil {
			return nil, err
		}
		// AWS would quote the pieces of a header that it cannot parse.
		if !plainValue.MatchString(id) {
			return nil, invalidCredential(*ref, "is not an access key ID; store the ID alone, which starts with AKIA")
		}
	}
	secret, err := env.credential(ctx, *config.SecretAccessKey, "")
	account.static = aws.Credentials{AccessKeyID: id, SecretAccessKey: secret}
	return account, err
}

func (a *awsAccount) keys(ctx context.Context) (aws.Credentials, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Since(a.fetched) < keysLifetime {
		return a.cached, nil
	}
	keys := a.static
	var err error
	if !keys.HasKeys() {
		if keys, err = a.ambientKeys(ctx); err != nil {
			return keys, fmt.Errorf("getting the AWS credentials of certlet's pod: %w", err)
		}
	}
	if a.role != "" {
		if keys, err = a.assume(ctx, url.Values{"Action": {"AssumeRole"}, "RoleArn": {a.role}}, keys); err != nil {
			return keys, fmt.Errorf("assuming the role %s: %w", a.role, err)
		}
	}
	a.cached, a.fetched = keys, time.Now()
	return keys, nil
}

// assume asks STS for a role's keys. A web identity has no keys to sign with.
func (a *awsAccount) assume(ctx context.Context, form url.Values, keys aws.Credentials) (aws.Credentials, error) {
	form.Set("Version", "2011-06-15")
	form.Set("RoleSessionName", "certlet")
	body, endpoint := []byte(form.Encode()), a.sts()
	request, err := newRequest(ctx, http.MethodPost, "https://"+endpoint.host+"/", "application/x-www-form-urlencoded", body)
	if err == nil && keys.HasKeys() {
		err = endpoint.sign(request, body, keys)
	}
	if err != nil {
		return aws.Credentials{}, err
	}
	type result struct {
		ID     string `xml:"Credentials>AccessKeyId"`
		Secret string `xml:"Credentials>SecretAccessKey"`
		Token  string `xml:"Credentials>SessionToken"`
	}
	answer, err := sendAWS[struct {
		Role result `xml:"AssumeRoleResult"`
		Web  result `xml:"AssumeRoleWithWebIdentityResult"`
	}](a.client, request, keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken, form.Get("WebIdentityToken"))
	got := cmp.Or(answer.Role, answer.Web)
	if err == nil && (got.ID == "" || got.Secret == "") {
		err = errors.New("the answer holds no credentials")
	}
	return aws.Credentials{AccessKeyID: got.ID, SecretAccessKey: got.Secret, SessionToken: got.Token}, err
}

type awsEndpoint struct{ service, host, region string }

// route53 has one endpoint in each partition.
func (a *awsAccount) route53() awsEndpoint {
	switch {
	case strings.HasPrefix(a.region, "cn-"):
		return awsEndpoint{"route53", "route53.amazonaws.com.cn", "cn-northwest-1"}
	case strings.HasPrefix(a.region, "us-gov-"):
		return awsEndpoint{"route53", "route53.us-gov.amazonaws.com", "us-gov-west-1"}
	}
	return awsEndpoint{"route53", "route53.amazonaws.com", "us-east-1"}
}

func (a *awsAccount) sts() awsEndpoint {
	switch {
	case a.region == "" || a.region == "aws-global":
		return awsEndpoint{"sts", "sts.amazonaws.com", "us-east-1"}
	case strings.HasPrefix(a.region, "cn-"):
		return awsEndpoint{"sts", "sts." + a.region + ".amazonaws.com.cn", a.region}
	}
	return awsEndpoint{"sts", "sts." + a.region + ".amazonaws.com", a.region}
}

func (e awsEndpoint) sign(request *http.Request, body []byte, keys aws.Credentials) error {
	sum := sha256.Sum256(body)
	return v4.NewSigner().SignHTTP(request.Context(), keys, request, hex.EncodeToString(sum[:]), e.service, e.region, time.Now())
}

// sendAWS returns the XML answer, or the API's error without the credentials.
func sendAWS[T any](client *http.Client, request *http.Request, credentials ...string) (result T, err error) {
	status, body, err := send(client, request)
	if err != nil {
		return result, err
	}
	if status == http.StatusOK && xml.Unmarshal(body, &result) == nil {
		return result, nil
	}
	var failure struct {
		XMLName xml.Name
		Code    string   `xml:"Error>Code"`
		Message string   `xml:"Error>Message"`
		Batch   []string `xml:"Messages>Message"`
	}
	if xml.Unmarshal(body, &failure) == nil && failure.XMLName.Local == "InvalidChangeBatch" {
		failure.Code, failure.Message = failure.XMLName.Local, strings.Join(failure.Batch, "; ")
	}
	if failure.Code == "" {
		return result, &refusal{status: status}
	}
	// After a blank line comes the whole request as AWS would have signed it.
	message, _, _ := strings.Cut(failure.Message, "\n\n")
	return result, &refusal{status, failure.Code, tidy(failure.Code+": "+message, credentials...)}
}
