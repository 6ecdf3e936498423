package dns01

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/certlet/certlet/internal/spec"
)

const (
	route53Patience = 90 * time.Second
	route53Poll     = 4 * time.Second
)

type route53 struct {
	account *awsAccount
	zoneID  string
	pace    *Pace
}

// route53Change has its fields in the order of the API's schema.
type route53Change struct {
	Action        string
	Name          string `xml:"ResourceRecordSet>Name"`
	Type          string `xml:"ResourceRecordSet>Type"`
	SetIdentifier string `xml:"ResourceRecordSet>SetIdentifier"`
	MultiValue    bool   `xml:"ResourceRecordSet>MultiValueAnswer"`
	TTL           int    `xml:"ResourceRecordSet>TTL"`
	Value         string `xml:"ResourceRecordSet>ResourceRecords>ResourceRecord>Value"`
}

type route53Progress struct {
	ID     string `xml:"ChangeInfo>Id"`
	Status string `xml:"ChangeInfo>Status"`
}

type route53Zones struct {
	Zones []struct {
		ID      string `xml:"Id"`
		Name    string
		Private bool `xml:"Config>PrivateZone"`
	} `xml:"HostedZones>HostedZone"`
	IsTruncated bool
	NextDNSName string
	NextID      string `xml:"NextHostedZoneId"`
}

func newRoute53(ctx context.Context, config *spec.Route53, env Env) (Provider, error) {
	account, err := newAWSAccount(ctx, config, env)
	return route53{account, config.HostedZoneID, env.Pace}, err
}

func (p route53) Present(ctx context.Context, record Record) error {
	err := p.pace.turn(ctx, func() error {
		progress, err := p.change(ctx, "UPSERT", record)
		if err != nil {
			return err
		}
		return p.awaitSync(ctx, progress)
	})
	if err != nil {
		return fmt.Errorf("adding %s to the zone %s at Route 53: %w", record.FQDN, record.Zone, err)
	}
	return nil
}

func (p route53) CleanUp(ctx context.Context, record Record) error {
	err := p.pace.turn(ctx, func() error {
		_, err := p.change(ctx, "DELETE", record)
		return err
	})
	if err != nil && !nothingToDelete(err) {
		return fmt.Errorf("removing %s from the zone %s at Route 53: %w", record.FQDN, record.Zone, err)
	}
	return nil
}

// nothingToDelete reads the message, since one code serves for every fault in a change.
func nothingToDelete(err error) bool {
	refused := refusalIn(err)
	if refused.code == "InvalidChangeBatch" {
		return strings.Contains(refused.message, "not found") || strings.Contains(refused.message, "not permitted in zone")
	}
	return refused.code == "NoSuchHostedZone" || errors.Is(err, errNoZone)
}

// change gives each value a multivalue record set of its own, so that writers
// never read, and cannot undo each other.
func (p route53) change(ctx context.Context, action string, record Record) (progress route53Progress, err error) {
	zoneID, err := p.findZone(ctx, record.Zone)
	if err != nil {
		return progress, err
	}
	// The identifier and the TTL of 10 are cert-manager's, so the two can write to one name.
	quoted := `"` + record.Value + `"`
	body, err := xml.Marshal(struct {
		XMLName xml.Name      `xml:"https://route53.amazonaws.com/doc/2013-04-01/ ChangeResourceRecordSetsRequest"`
		Change  route53Change `xml:"ChangeBatch>Changes>Change"`
	}{Change: route53Change{action, record.FQDN, "TXT", quoted, true, 10, quoted}})
	if err != nil {
		return progress, err
	}
	return callRoute53[route53Progress](ctx, p, http.MethodPost, "/hostedzone/"+url.PathEscape(zoneID)+"/rrset", body)
}

// awaitSync waits for a change to reach all of Route 53's sites, of which DNS
// shows only the nearest. Without the right to ask, the look at DNS must do.
func (p route53) awaitSync(ctx context.Context, progress route53Progress) error {
	patience := route53Patience
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)*3/4)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	change := "/change/" + url.PathEscape(path.Base(progress.ID))
	for pause := time.Duration(0); progress.Status != "INSYNC"; pause = route53Poll {
		select {
		case <-ctx.Done():
			return errors.New("the change has not reached every site yet")
		case <-time.After(pause):
		}
		var err error
		if progress, err = callRoute53[route53Progress](ctx, p, http.MethodGet, change, nil); refusalIn(err).status == http.StatusForbidden {
			break
		}
	}
	return nil
}

func (p route53) findZone(ctx context.Context, zone string) (string, error) {
	if p.zoneID != "" {
		return p.zoneID, nil
	}
	// The list starts at dnsname, and goes on to other names.
	query := url.Values{"dnsname": {zone}}
	var ids []string
	for range maxPages {
		page, err := callRoute53[route53Zones](ctx, p, http.MethodGet, "/hostedzonesbyname?"+query.Encode(), nil)
		if err != nil {
			return "", err
		}
		for _, found := range page.Zones {
			if strings.EqualFold(found.Name, zone) && !found.Private {
				ids = append(ids, path.Base(found.ID))
			}
		}
		if !page.IsTruncated || !strings.EqualFold(page.NextDNSName, zone) {
			break
		}
		query.Set("hostedzoneid", page.NextID)
	}
	switch len(ids) {
	case 0:
		return "", fmt.Errorf("%w among the account's public ones; check the credential and role, or give hostedZoneID", errNoZone)
	case 1:
		return ids[0], nil
	}
	return "", fmt.Errorf("several public zones have that name (%s); choose one with hostedZoneID", tidy(strings.Join(ids, ", ")))
}

func callRoute53[T any](ctx context.Context, p route53, method, path string, body []byte) (result T, err error) {
	if err := p.pace.calls.Wait(ctx); err != nil {
		return result, errQueued
	}
	keys, err := p.account.keys(ctx)
	if err != nil {
		return result, err
	}
	endpoint := p.account.route53()
	request, err := newRequest(ctx, method, "https://"+endpoint.host+"/2013-04-01"+path, "application/xml", body)
	if err != nil {
		return result, err
	}
	if err := endpoint.sign(request, body, keys); err != nil {
		return result, err
	}
	return sendAWS[T](p.account.client, request, keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken)
}
