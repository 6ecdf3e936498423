package cloudapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/route53/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/certlet/certlet/internal/network"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/pkg/controllers"
)

const (
	awsSessionName  = "certlet"
	metadataTimeout = 5 * time.Second
)

// AWSIdentity is whom requests are signed as. With no access key, that is certlet's pod.
type AWSIdentity struct{ AccessKeyID, SecretAccessKey, Role, Region string }

func (id AWSIdentity) baseConfig(client *http.Client) aws.Config {
	return aws.Config{
		Region:      cmp.Or(id.Region, "aws-global"),
		Credentials: credentials.NewStaticCredentialsProvider(id.AccessKeyID, id.SecretAccessKey, ""),
		HTTPClient:  smithyhttp.ClientDoFunc(func(r *http.Request) (*http.Response, error) { return Do(client, r) }),
		// The SDK must not retry, because every caller already does.
		Retryer: func() aws.Retryer { return aws.NopRetryer{} },
	}
}

// PodAWSRegion is the region that certlet's environment names, or "".
func PodAWSRegion() string { return cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")) }

// Config returns a configuration that fetches credentials when they are first needed, and keeps them until they expire.
// It calls AWS with client, and uses dial to reach the agent that holds a pod's credentials.
func (id AWSIdentity) Config(ctx context.Context, client *http.Client, dial network.DialFunc) (aws.Config, error) {
	cfg := id.baseConfig(client)
	if id.AccessKeyID != "" {
		if err := checkSecretAccessKey(id.SecretAccessKey); err != nil {
			return cfg, err
		}
	}
	if id.AccessKeyID == "" {
		cfg.Region = cmp.Or(PodAWSRegion(), cfg.Region)
		pod, err := podCredentials(ctx, sts.NewFromConfig(cfg), dial)
		if err != nil {
			return cfg, fmt.Errorf("finding the AWS credentials of certlet's pod: %w", err)
		}
		cfg.Credentials = id.cached(pod, "getting the AWS credentials of certlet's pod (if it has none, give its ServiceAccount a role)")
	}
	if id.Role != "" {
		named := func(o *stscreds.AssumeRoleOptions) { o.RoleSessionName = awsSessionName }
		assume := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), id.Role, named)
		cfg.Credentials = id.cached(assume, "assuming the role "+id.Role)
	}
	return cfg, nil
}

// checkSecretAccessKey refuses a key on which the SDK would panic in FIPS 140-only mode, since it signs requests with an HMAC.
func checkSecretAccessKey(key string) error {
	if err := pki.CheckHMACKey([]byte(key)); err != nil {
		return controllers.Problemf("NotAllowedInFIPS", "the AWS secret access key is too short: %v; store all its 40 characters", err)
	}
	return nil
}

// WebIdentityConfig assumes the role with a token of a ServiceAccount.
func (id AWSIdentity) WebIdentityConfig(httpClient *http.Client, account string, request func(context.Context) (string, error)) aws.Config {
	cfg := id.baseConfig(httpClient)
	client := sts.NewFromConfig(cfg)
	assume := aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		token, err := request(ctx)
		if err != nil {
			return aws.Credentials{}, err
		}
		named := func(o *stscreds.WebIdentityRoleOptions) { o.RoleSessionName = awsSessionName }
		return stscreds.NewWebIdentityRoleProvider(client, id.Role, webIdentityToken(token), named).Retrieve(ctx)
	})
	cfg.Credentials = id.cached(assume, "assuming the role "+id.Role+" as ServiceAccount "+account)
	return cfg
}

type webIdentityToken string

func (t webIdentityToken) GetIdentityToken() ([]byte, error) { return []byte(t), nil }

// podCredentials is the SDK's chain, without the files in ~/.aws.
func podCredentials(ctx context.Context, client *sts.Client, dial network.DialFunc) (aws.CredentialsProvider, error) {
	// This must be the SDK's type of client. With any other, the SDK fails if $AWS_CA_BUNDLE is set, and loses the short
	// timeouts with which it probes for EC2's metadata service. For that service, the SDK replaces dial with its own dialer.
	direct := awshttp.NewBuildableClient().WithTimeout(metadataTimeout).WithTransportOptions(func(t *http.Transport) {
		t.DialContext = dial
		// A proxy would answer with the identity of the proxy's node.
		t.Proxy = nil
	})
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithSharedConfigFiles([]string{}), config.WithSharedCredentialsFiles([]string{}), config.WithHTTPClient(direct),
		config.WithCredentialsCacheOptions(renewEarly),
		config.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient = direct }),
		config.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) {
			o.Client = client
			o.RoleSessionName = awsSessionName
		}))
	return cfg.Credentials, err
}

func renewEarly(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = time.Minute }

func (id AWSIdentity) cached(provider aws.CredentialsProvider, doing string) aws.CredentialsProvider {
	return aws.NewCredentialsCache(aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		keys, err := provider.Retrieve(ctx)
		if err == nil {
			err = checkSecretAccessKey(keys.SecretAccessKey)
		}
		if err != nil {
			return keys, CredentialsError{Err: fmt.Errorf("%s: %w", doing, id.Explain(err))}
		}
		return keys, nil
	}), renewEarly)
}

// awsToken matches the credentials that an answer may echo from the request: a key's ID, a session token or a web identity.
var awsToken = regexp.MustCompile(`\bA[KS]IA\w{16,}|[\w+/=.-]{200,}`)

// Explain makes an error of the SDK fit for a status. It removes credentials, the body, and the request ID, which
// differs between tries.
func (id AWSIdentity) Explain(err error) error {
	if cause, ok := errors.AsType[CredentialsError](err); ok {
		return cause
	}
	if unsent, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
		return unsent.Err
	}
	response, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok {
		return err
	}

	refused := &Refusal{Status: response.HTTPStatusCode()}
	if api, ok := errors.AsType[smithy.APIError](err); ok && api.ErrorCode() != "UnknownError" {
		// After a blank line comes the whole request as AWS would have signed it.
		message, _, _ := strings.Cut(api.ErrorMessage(), "\n\n")
		if batch, ok := errors.AsType[*types.InvalidChangeBatch](err); ok && len(batch.Messages) > 0 {
			message = strings.Join(batch.Messages, "; ")
		}
		refused.Code = api.ErrorCode()
		refused.Message = Sanitize(refused.Code+": "+awsToken.ReplaceAllString(message, Hidden), id.AccessKeyID, id.SecretAccessKey)
	}
	return refused
}
