package dns01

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

	"github.com/certlet/certlet/internal/api/spec"
)

const (
	awsSessionName = "certlet"
	// stsAudience is also how a ServiceAccount lists STS, whatever the region.
	stsAudience     = "sts.amazonaws.com"
	metadataTimeout = 5 * time.Second
)

// awsIdentity is whom requests are signed as. With no access key, that is certlet's pod.
type awsIdentity struct{ accessKeyID, secretAccessKey, role, region string }

func (id awsIdentity) baseConfig(client *http.Client) aws.Config {
	return aws.Config{
		Region:      cmp.Or(id.region, "aws-global"),
		Credentials: credentials.NewStaticCredentialsProvider(id.accessKeyID, id.secretAccessKey, ""),
		HTTPClient:  smithyhttp.ClientDoFunc(func(r *http.Request) (*http.Response, error) { return do(client, r) }),
		// A challenge has a back-off of its own.
		Retryer: func() aws.Retryer { return aws.NopRetryer{} },
	}
}

// config fetches credentials when they are first needed, and keeps them until they expire.
func (id awsIdentity) config(ctx context.Context, client *http.Client) (aws.Config, error) {
	cfg := id.baseConfig(client)
	if id.accessKeyID == "" {
		cfg.Region = cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), cfg.Region)
		pod, err := podCredentials(ctx, sts.NewFromConfig(cfg))
		if err != nil {
			return cfg, fmt.Errorf("finding the AWS credentials of certlet's pod: %w", err)
		}
		cfg.Credentials = id.cached(pod, "getting the AWS credentials of certlet's pod (if it has none, give its ServiceAccount a role)")
	}
	if id.role != "" {
		named := func(o *stscreds.AssumeRoleOptions) { o.RoleSessionName = awsSessionName }
		cfg.Credentials = id.cached(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), id.role, named), "assuming the role "+id.role)
	}
	return cfg, nil
}

// webIdentityConfig assumes the role with a token of a ServiceAccount.
func (id awsIdentity) webIdentityConfig(env Env, account *spec.Route53TokenRequest) aws.Config {
	cfg := id.baseConfig(env.HTTP)
	client, audiences := sts.NewFromConfig(cfg), account.Audiences
	if len(audiences) == 0 {
		audiences = []string{stsAudience}
	}
	cfg.Credentials = id.cached(aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		token, err := env.Token(ctx, account.Name, sendTokenTo(account), audiences)
		if err != nil {
			return aws.Credentials{}, err
		}
		named := func(o *stscreds.WebIdentityRoleOptions) { o.RoleSessionName = awsSessionName }
		return stscreds.NewWebIdentityRoleProvider(client, id.role, webIdentityToken(token), named).Retrieve(ctx)
	}), "assuming the role "+id.role+" as ServiceAccount "+account.Name)
	return cfg
}

type webIdentityToken string

func (t webIdentityToken) GetIdentityToken() ([]byte, error) { return []byte(t), nil }

// sendTokenTo has each other audience too, since the token would be good wherever that is accepted.
func sendTokenTo(account *spec.Route53TokenRequest) []string {
	entries := []string{stsAudience}
	for _, audience := range account.Audiences {
		if audience != stsAudience {
			entries = append(entries, "audience:"+audience)
		}
	}
	return entries
}

// podCredentials is the SDK's chain, without the files in ~/.aws.
func podCredentials(ctx context.Context, client *sts.Client) (aws.CredentialsProvider, error) {
	// A proxy would answer for its own node.
	direct := awshttp.NewBuildableClient().WithTimeout(metadataTimeout).WithTransportOptions(func(t *http.Transport) { t.Proxy = nil })
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithSharedConfigFiles([]string{}), config.WithSharedCredentialsFiles([]string{}), config.WithHTTPClient(direct),
		config.WithCredentialsCacheOptions(renewEarly),
		config.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient = direct }),
		config.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) {
			o.Client, o.RoleSessionName = client, awsSessionName
		}))
	return cfg.Credentials, err
}

func renewEarly(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = time.Minute }

func (id awsIdentity) cached(provider aws.CredentialsProvider, doing string) aws.CredentialsProvider {
	return aws.NewCredentialsCache(aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		keys, err := provider.Retrieve(ctx)
		if err != nil {
			return keys, credentialsError{fmt.Errorf("%s: %w", doing, id.explain(err))}
		}
		return keys, nil
	}), renewEarly)
}

// awsToken matches what a request carries, and so an answer may echo: a key's ID, a session token or a web identity.
var awsToken = regexp.MustCompile(`\bA[KS]IA\w{16,}|[\w+/=.-]{200,}`)

// explain takes out of the SDK's error the credentials, the body, and the request ID, which differs between tries.
func (id awsIdentity) explain(err error) error {
	if cause, ok := errors.AsType[credentialsError](err); ok {
		return cause
	}
	if unsent, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
		return unsent.Err
	}
	response, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok {
		return err
	}
	refused := &refusal{status: response.HTTPStatusCode()}
	if api, ok := errors.AsType[smithy.APIError](err); ok && api.ErrorCode() != "UnknownError" {
		// After a blank line comes the whole request as AWS would have signed it.
		message, _, _ := strings.Cut(api.ErrorMessage(), "\n\n")
		if batch, ok := errors.AsType[*types.InvalidChangeBatch](err); ok && len(batch.Messages) > 0 {
			message = strings.Join(batch.Messages, "; ")
		}
		refused.code = api.ErrorCode()
		refused.message = sanitize(refused.code+": "+awsToken.ReplaceAllString(message, hidden), id.accessKeyID, id.secretAccessKey)
	}
	return refused
}
