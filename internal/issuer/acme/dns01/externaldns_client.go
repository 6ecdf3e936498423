package dns01

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"slices"
)

const (
	externalDNSMediaType = "application/external.dns.webhook+json"
	// externalDNSFormat has no space in it, since providers compare it as text.
	externalDNSFormat = externalDNSMediaType + ";version=1"

	typeTXT   = "TXT"
	typeCNAME = "CNAME"
)

// endpoint is external-dns's name for the records of one name and type.
type endpoint struct {
	Name             string             `json:"dnsName"`
	Type             string             `json:"recordType"`
	Targets          []string           `json:"targets"`
	TTL              int64              `json:"recordTTL,omitempty"`
	SetIdentifier    string             `json:"setIdentifier,omitempty"`
	Labels           map[string]string  `json:"labels,omitempty"`
	ProviderSpecific []providerProperty `json:"providerSpecific,omitempty"`
}

type providerProperty struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// changes is the body of a write. Each of UpdateNew replaces the endpoint at the same index of UpdateOld.
type changes struct {
	Create    []endpoint `json:"create,omitempty"`
	UpdateOld []endpoint `json:"updateOld,omitempty"`
	UpdateNew []endpoint `json:"updateNew,omitempty"`
	Delete    []endpoint `json:"delete,omitempty"`
}

// externalDNSClient speaks version 1 of external-dns's webhook protocol. Its errors quote no answer, because an answer could hold
// the provider's own credentials, which certlet does not know and so cannot hide.
type externalDNSClient struct {
	http *http.Client
	base *url.URL
}

// negotiate checks that the server is a provider, and that it is meant to manage the name.
func (c externalDNSClient) negotiate(ctx context.Context, name string) error {
	answer, err := c.call(ctx, http.MethodGet, "/", nil)
	if err != nil {
		return err
	}
	mediaType, parameters, _ := mime.ParseMediaType(answer.header.Get("Content-Type"))
	var filter domainFilter
	if mediaType != externalDNSMediaType || parameters["version"] != "1" || json.Unmarshal(answer.body, &filter) != nil {
		return errors.New("it does not speak version 1 of external-dns's webhook protocol; " +
			"check that the url has the provider's port, usually 8888, and not that of its health checks")
	}
	return filter.check(name)
}

// endpointsAt returns the records of every type at a name. The protocol can only list all names at once.
func (c externalDNSClient) endpointsAt(ctx context.Context, name string) ([]endpoint, error) {
	all, err := c.endpoints(ctx, http.MethodGet, "/records", nil)
	return slices.DeleteFunc(all, func(e endpoint) bool { return plainDomain(e.Name) != name }), err
}

// adjust lets the provider fit a new endpoint to its rules, such as a least TTL.
func (c externalDNSClient) adjust(ctx context.Context, wanted endpoint) (endpoint, error) {
	body, err := json.Marshal([]endpoint{wanted})
	if err != nil {
		return endpoint{}, err
	}
	adjusted, err := c.endpoints(ctx, http.MethodPost, "/adjustendpoints", body)
	if err != nil {
		return endpoint{}, err
	}
	if len(adjusted) != 1 || plainDomain(adjusted[0].Name) != wanted.Name || adjusted[0].Type != wanted.Type {
		return endpoint{}, errors.New("POST /adjustendpoints did not return the record; check that the provider supports TXT records")
	}
	return adjusted[0], nil
}

func (c externalDNSClient) apply(ctx context.Context, change changes) error {
	body, err := json.Marshal(change)
	if err != nil {
		return err
	}
	_, err = c.call(ctx, http.MethodPost, "/records", body)
	return err
}

// endpoints makes a call whose answer is a list of endpoints.
func (c externalDNSClient) endpoints(ctx context.Context, method, path string, body []byte) ([]endpoint, error) {
	answer, err := c.call(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	var list []endpoint
	if json.Unmarshal(answer.body, &list) != nil {
		return nil, fmt.Errorf("the answer to %s %s is not a list of records; see the provider's log", method, path)
	}
	return list, nil
}

func (c externalDNSClient) call(ctx context.Context, method, path string, body []byte) (reply, error) {
	request, err := newRequest(ctx, method, c.base.JoinPath(path).String(), externalDNSFormat, body)
	if err != nil {
		return reply{}, err
	}
	request.Header.Set("Accept", externalDNSFormat)

	answer, err := send(c.http, request)
	if err != nil {
		return reply{}, fmt.Errorf("%s %s: %w; check the url, and the provider's container and domain filter", method, path, err)
	}
	if answer.status/100 != 2 {
		return reply{}, fmt.Errorf("%s %s got HTTP %d %s; see the provider's log", method, path, answer.status, http.StatusText(answer.status))
	}
	return answer, nil
}
