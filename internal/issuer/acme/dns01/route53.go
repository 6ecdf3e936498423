package dns01

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/route53"
	"github.com/aws/aws-sdk-go-v2/service/route53/types"
	"k8s.io/utils/lru"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/daemon/quota"
	"github.com/certlet/certlet/internal/issuer/cloudapi"
	"github.com/certlet/certlet/internal/retry"
	"github.com/certlet/certlet/pkg/controllers"
)

const (
	// An AWS account may make five requests a second, and other tools need their share.
	route53Rate, route53Burst = 3, 2
	// route53Records is how many records may be under way at once. At that rate, each of them can finish within a sync.
	route53Records      = 20
	route53QueueTimeout = 30 * time.Second
	route53SyncTimeout  = 90 * time.Second
	route53Poll         = 4 * time.Second
	maxPendingChanges   = 1024
	// allAccounts is the only key of the limits, because an access key does not tell which AWS account it belongs to.
	allAccounts = ""
)

var (
	errQueued    = errors.New("other records are ahead, since the provider allows few calls")
	errNotInSync = errors.New("the change has not reached every site yet")
)

type route53 struct {
	*route53State
	client   *sdk.Client
	identity cloudapi.AWSIdentity
	zoneID   string
}

// route53State is shared by all challenges, and outlasts their syncs.
type route53State struct {
	requests *quota.Rates
	records  *quota.Slots
	// clients holds an *sdk.Client, with its credentials, for each cloudapi.AWSIdentity.
	clients *lru.Cache
	// changes holds the last *types.ChangeInfo of each Record, until that change is in sync.
	changes *lru.Cache
}

func newRoute53State() *route53State {
	return &route53State{
		requests: quota.NewRates(quota.Rate{Burst: route53Burst, Interval: time.Second / route53Rate}, 1),
		records:  quota.NewSlots(route53Records),
		clients:  lru.New(maxIdentities),
		changes:  lru.New(maxPendingChanges),
	}
}

// route53Traits has no PropagationDelay, since Route 53 says itself when every site has the record.
func route53Traits(config *spec.Route53) Traits {
	traits := Traits{build: func(ctx context.Context, env Env) (Provider, error) { return newRoute53(ctx, config, env) }}
	if account := config.ServiceAccount(); account != nil {
		traits.ServiceAccount, traits.SendTokenTo = account.Name, spec.SendToSTS(account.Audiences)
	}
	return traits
}

func newRoute53(ctx context.Context, config *spec.Route53, env Env) (Provider, error) {
	provider := route53{route53State: env.State.route53, zoneID: config.HostedZoneID}
	if account := config.ServiceAccount(); account != nil {
		audiences := account.Audiences
		if len(audiences) == 0 {
			audiences = []string{spec.STSAudience}
		}
		requestToken := func(ctx context.Context) (string, error) {
			return env.Token(ctx, account.Name, spec.SendToSTS(account.Audiences), audiences)
		}
		provider.identity = cloudapi.AWSIdentity{Role: config.Role, Region: config.Region}
		// This client is not kept, so that each sync sees whether the ServiceAccount still allows it.
		provider.client = sdk.NewFromConfig(provider.identity.WebIdentityConfig(env.HTTP, account.Name, requestToken))
		return provider, nil
	}

	var err error
	if provider.identity, err = route53Identity(ctx, config, env); err != nil {
		return nil, err
	}
	if provider.client, err = provider.clientFor(ctx, provider.identity, env); err != nil {
		return nil, err
	}
	return provider, nil
}

func (s *route53State) clientFor(ctx context.Context, identity cloudapi.AWSIdentity, env Env) (*sdk.Client, error) {
	if client, ok := s.clients.Get(identity); ok {
		return client.(*sdk.Client), nil
	}

	cfg, err := identity.Config(ctx, env.HTTP, env.Dial)
	if err != nil {
		return nil, err
	}
	client := sdk.NewFromConfig(cfg)
	s.clients.Add(identity, client)
	return client, nil
}

func route53Identity(ctx context.Context, config *spec.Route53, env Env) (id cloudapi.AWSIdentity, err error) {
	id = cloudapi.AWSIdentity{AccessKeyID: config.AccessKeyID, Role: config.Role, Region: config.Region}
	if config.SecretAccessKey == nil {
		switch {
		case config.Auth != nil:
			return id, controllers.Problemf("NoCredential",
				"the route53 solver has auth and no role; give the role that the ServiceAccount may assume")
		case !env.Ambient:
			return id, controllers.Problemf("NoCredential", "the route53 solver has no access key; give accessKeyID and "+
				"secretAccessKeySecretRef, or run certlet with --issuer-ambient-credentials to use its pod's AWS identity")
		}
		return id, nil
	}

	if ref := config.AccessKeyIDRef; ref != nil {
		if id.AccessKeyID, err = env.credential(ctx, *ref, ""); err != nil {
			return id, err
		}
		// AWS would quote the pieces of a header that it cannot parse.
		if !plainValue.MatchString(id.AccessKeyID) {
			return id, invalidCredential(*ref, "is not an access key ID; store the ID alone, which starts with AKIA")
		}
	}
	id.SecretAccessKey, err = env.credential(ctx, *config.SecretAccessKey, "")
	return id, err
}

func (p route53) Present(ctx context.Context, record Record) error {
	if err := p.inTurn(ctx, func() error { return p.upsertAndWait(ctx, record) }); err != nil {
		return fmt.Errorf("adding %s to the zone %s at Route 53: %w", record.FQDN, record.Zone, err)
	}
	return nil
}

func (p route53) upsertAndWait(ctx context.Context, record Record) (err error) {
	remembered, _ := p.changes.Get(record)
	change, underWay := remembered.(*types.ChangeInfo)
	if !underWay {
		if change, err = p.change(ctx, types.ChangeActionUpsert, record); err != nil {
			return err
		}
	}

	err = p.awaitSync(ctx, change)
	if err != nil && cloudapi.RefusalIn(err).Code != "NoSuchChange" {
		// The next try waits for the same change. If each try made a new one, a slow change would never finish.
		p.changes.Add(record, change)
	} else {
		p.changes.Remove(record)
	}
	return err
}

func (p route53) CleanUp(ctx context.Context, record Record) error {
	p.changes.Remove(record)
	err := p.inTurn(ctx, func() error {
		_, err := p.change(ctx, types.ChangeActionDelete, record)
		return err
	})
	if err != nil && !nothingToDelete(err) {
		return fmt.Errorf("removing %s from the zone %s at Route 53: %w", record.FQDN, record.Zone, err)
	}
	return nil
}

// nothingToDelete has to read the message, since one code serves for every fault in a change.
func nothingToDelete(err error) bool {
	refused := cloudapi.RefusalIn(err)
	if refused.Code == "InvalidChangeBatch" {
		return strings.Contains(refused.Message, "not found") || strings.Contains(refused.Message, "not permitted in zone")
	}
	return refused.Code == "NoSuchHostedZone" || errors.Is(err, errNoZone)
}

// change gives each value a multivalue record set of its own, so that writers
// never read, and cannot undo each other.
func (p route53) change(ctx context.Context, action types.ChangeAction, record Record) (*types.ChangeInfo, error) {
	zoneID, err := p.findZone(ctx, record.Zone)
	if err != nil {
		return nil, err
	}
	// The identifier and the TTL of 10 are cert-manager's, so the two can write to one name.
	quoted := `"` + record.Value + `"`
	set := &types.ResourceRecordSet{
		Name: &record.FQDN, Type: types.RRTypeTxt, SetIdentifier: &quoted, MultiValueAnswer: new(true), TTL: new(int64(10)),
		ResourceRecords: []types.ResourceRecord{{Value: &quoted}},
	}
	answer, err := callRoute53(ctx, p, p.client.ChangeResourceRecordSets, &sdk.ChangeResourceRecordSetsInput{
		HostedZoneId: &zoneID, ChangeBatch: &types.ChangeBatch{Changes: []types.Change{{Action: action, ResourceRecordSet: set}}},
	})
	if err != nil {
		return nil, err
	}
	return answer.ChangeInfo, nil
}

// awaitSync waits for a change to reach all of Route 53's sites, of which DNS
// shows only the nearest. If the identity may not call GetChange, certlet relies on the self-check alone.
func (p route53) awaitSync(ctx context.Context, change *types.ChangeInfo) error {
	// The timeout applies only to the pauses between requests, so that it never interrupts a request.
	patience, cancel := context.WithTimeout(ctx, route53SyncTimeout)
	defer cancel()

	var pause time.Duration
	for change != nil && change.Status != types.ChangeStatusInsync {
		if !retry.Sleep(patience, pause) {
			return errNotInSync
		}
		pause = route53Poll

		answer, err := callRoute53(ctx, p, p.client.GetChange, &sdk.GetChangeInput{Id: change.Id})
		if cloudapi.RefusalIn(err).Status == http.StatusForbidden {
			return nil
		}
		if err != nil {
			return fmt.Errorf("asking whether the change has reached every site: %w", err)
		}
		change = answer.ChangeInfo
	}
	return nil
}

func (p route53) findZone(ctx context.Context, zone string) (string, error) {
	if p.zoneID != "" {
		return p.zoneID, nil
	}
	// The list starts at DNSName, and goes on to other names.
	query := &sdk.ListHostedZonesByNameInput{DNSName: &zone}
	var ids []string
	for range maxPages {
		page, err := callRoute53(ctx, p, p.client.ListHostedZonesByName, query)
		if err != nil {
			return "", err
		}
		for _, found := range page.HostedZones {
			private := found.Config != nil && found.Config.PrivateZone
			if !private && strings.EqualFold(aws.ToString(found.Name), zone) {
				ids = append(ids, path.Base(aws.ToString(found.Id)))
			}
		}
		if !page.IsTruncated || !strings.EqualFold(aws.ToString(page.NextDNSName), zone) {
			break
		}
		query.HostedZoneId = page.NextHostedZoneId
	}

	switch len(ids) {
	case 0:
		return "", fmt.Errorf("%w among the account's public ones; check the credential and role, or give hostedZoneID", errNoZone)
	case 1:
		return ids[0], nil
	}
	return "", fmt.Errorf("several public zones have that name (%s); choose one with hostedZoneID", cloudapi.Sanitize(strings.Join(ids, ", ")))
}

// inTurn runs the calls for one record. If all records began at once, they would share the rate limit so thinly that none
// would finish within its sync.
func (p route53) inTurn(ctx context.Context, calls func() error) error {
	queued, cancel := context.WithTimeout(ctx, route53QueueTimeout)
	defer cancel()
	release := p.records.Await(queued, allAccounts)
	if release == nil {
		return errQueued
	}
	defer release()
	return calls()
}

func callRoute53[In, Out any](
	ctx context.Context, p route53, operation func(context.Context, *In, ...func(*sdk.Options)) (*Out, error), input *In,
) (*Out, error) {
	if err := p.requests.Await(ctx, allAccounts); err != nil {
		return nil, errQueued
	}
	output, err := operation(ctx, input)
	return output, p.identity.Explain(err)
}
