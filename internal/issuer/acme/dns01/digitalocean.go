package dns01

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/certlet/certlet/internal/api/spec"
)

const digitalOceanAPI = "https://api.digitalocean.com/v2"

// digitalOcean gives each value a record of its own, so writers cannot undo each other.
type digitalOcean struct{ *restClient }

type digitalOceanToken string

type digitalOceanRecord struct {
	ID   int64  `json:"id,omitempty"`
	Type string `json:"type"`
	Name string `json:"name"`
	Data string `json:"data"`
	TTL  int    `json:"ttl"`
}

func digitalOceanTraits(config *spec.DigitalOcean) Traits {
	return Traits{
		PropagationDelay: cloudPropagationDelay,
		build:            func(ctx context.Context, env Env) (Provider, error) { return newDigitalOcean(ctx, config, env) },
	}
}

func newDigitalOcean(ctx context.Context, config *spec.DigitalOcean, env Env) (Provider, error) {
	token, err := env.credential(ctx, config.Token, "")
	if err != nil {
		return nil, err
	}
	client, err := sharedClient(env, digitalOceanToken(token), func() (*restClient, error) {
		logIn := func(context.Context) (string, error) { return token, nil }
		return &restClient{http: env.HTTP, logIn: logIn, readError: digitalOceanError}, nil
	})
	return digitalOcean{client}, err
}

func (p digitalOcean) Present(ctx context.Context, record Record) error {
	ids, err := p.find(ctx, record)
	if err == nil && len(ids) == 0 {
		txt := digitalOceanRecord{Type: "TXT", Name: relativeName(record.FQDN, record.Zone), Data: record.Value, TTL: ttl}
		err = p.call(ctx, restRequest{method: http.MethodPost, url: digitalOceanRecords(record.Zone), in: txt})
	}
	if notFound(err) {
		err = fmt.Errorf("%w; add that domain to the team that the token is for", errNoZone)
	}
	if err != nil {
		return fmt.Errorf("adding %s to the zone %s at DigitalOcean: %w", record.FQDN, record.Zone, err)
	}
	return nil
}

func (p digitalOcean) CleanUp(ctx context.Context, record Record) error {
	ids, err := p.find(ctx, record)
	if err != nil && !notFound(err) {
		return fmt.Errorf("looking for %s at DigitalOcean: %w", record.FQDN, err)
	}
	for _, id := range ids {
		err := p.call(ctx, restRequest{method: http.MethodDelete, url: fmt.Sprintf("%s/%d", digitalOceanRecords(record.Zone), id)})
		if err != nil && !notFound(err) {
			return fmt.Errorf("removing %s at DigitalOcean: %w", record.FQDN, err)
		}
	}
	return nil
}

// find returns the IDs of the records with this name and value. A request whose answer was lost can have made a second.
func (p digitalOcean) find(ctx context.Context, record Record) (ids []int64, _ error) {
	query := url.Values{"type": {"TXT"}, "name": {plainDomain(record.FQDN)}, "per_page": {"200"}}
	for number := 1; number <= maxPages; number++ {
		var page struct {
			Records []digitalOceanRecord `json:"domain_records"`
			Links   struct{ Pages struct{ Next string } }
		}
		// The link to the next page only says whether there is one. Following it could send the token to another host.
		query.Set("page", strconv.Itoa(number))
		list := restRequest{method: http.MethodGet, url: digitalOceanRecords(record.Zone) + "?" + query.Encode(), out: &page}
		if err := p.call(ctx, list); err != nil {
			return nil, err
		}
		for _, found := range page.Records {
			if strings.EqualFold(found.Name, relativeName(record.FQDN, record.Zone)) && record.isValue(found.Data) {
				ids = append(ids, found.ID)
			}
		}
		if page.Links.Pages.Next == "" {
			return ids, nil
		}
	}
	return nil, errTooManyPages
}

func digitalOceanRecords(zone string) string {
	return digitalOceanAPI + "/domains/" + url.PathEscape(plainDomain(zone)) + "/records"
}

func digitalOceanError(body []byte) (code, message string) {
	var answer struct{ ID, Message string }
	if json.Unmarshal(body, &answer) != nil {
		return "", ""
	}
	return answer.ID, answer.Message
}
