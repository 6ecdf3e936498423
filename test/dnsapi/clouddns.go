package dnsapi

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/miekg/dns"

	"github.com/certlet/certlet/test/bind"
)

// CloudDNS serves zones, record sets and changes as the discovery document of version 1 has them, and Google's token endpoint.
type CloudDNS struct {
	Throttle
	accessTokens
	Project string

	dns  *bind.Server
	mux  *http.ServeMux
	mu   sync.Mutex
	sets map[string]cloudDNSRecordSet
}

type cloudDNSZone struct {
	Name       string `json:"name"`
	DNSName    string `json:"dnsName"`
	Visibility string `json:"visibility"`
}

type cloudDNSRecordSet struct {
	Kind   string   `json:"kind"`
	Name   string   `json:"name"`
	Type   string   `json:"type"`
	TTL    int      `json:"ttl"`
	Values []string `json:"rrdatas"`
}

func (s cloudDNSRecordSet) texts() (texts []string) {
	for _, value := range s.Values {
		texts = append(texts, strings.Trim(value, `"`))
	}
	return texts
}

// NewCloudDNS returns a project that holds every zone of server.
func NewCloudDNS(server *bind.Server) *CloudDNS {
	c := &CloudDNS{Project: "example.test:dns", dns: server, mux: http.NewServeMux(), sets: map[string]cloudDNSRecordSet{}}
	const zones = CloudDNSHost + "/dns/v1/projects/{project}/managedZones"
	c.mux.HandleFunc("POST "+GoogleTokenHost+"/token", c.exchangeAssertion)
	c.mux.HandleFunc("GET "+zones, c.inProject(c.listZones))
	c.mux.HandleFunc("GET "+zones+"/{zone}/rrsets", c.inProject(c.inZone(c.list)))
	c.mux.HandleFunc("POST "+zones+"/{zone}/changes", c.inProject(c.inZone(c.change)))
	return c
}

func (c *CloudDNS) ServeHTTP(w http.ResponseWriter, r *http.Request) { c.mux.ServeHTTP(w, r) }

// ZoneName is that of the public managed zone.
func (c *CloudDNS) ZoneName(zone string) string { return strings.ReplaceAll(zone, ".", "-") + "public" }

func (c *CloudDNS) inProject(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		defer c.mu.Unlock()
		switch {
		case !c.authorized(r):
			googleFail(w, http.StatusUnauthorized, "authError", "Request had invalid authentication credentials.")
		case c.throttled(http.Header{}):
			googleFail(w, http.StatusTooManyRequests, "rateLimitExceeded", "Rate Limit Exceeded")
		case r.PathValue("project") != c.Project:
			googleFail(w, http.StatusForbidden, "forbidden", "Permission denied on resource project "+r.PathValue("project")+".")
		default:
			next(w, r)
		}
	}
}

func (c *CloudDNS) inZone(next func(w http.ResponseWriter, r *http.Request, zone string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, zone := range c.dns.Zones {
			if c.ZoneName(zone) == r.PathValue("zone") {
				next(w, r, zone)
				return
			}
		}
		googleFail(w, http.StatusNotFound, "notFound", "The 'parameters.managedZone' resource named '"+r.PathValue("zone")+"' does not exist.")
	}
}

// listZones puts a page of private namesakes before each zone.
func (c *CloudDNS) listZones(w http.ResponseWriter, r *http.Request) {
	var zones []cloudDNSZone
	for _, zone := range c.dns.Zones {
		if matches(r, "dnsName", zone) {
			for i := range pageSize {
				zones = append(zones, cloudDNSZone{fmt.Sprint("private-", i), zone, "private"})
			}
			zones = append(zones, cloudDNSZone{c.ZoneName(zone), zone, "public"})
		}
	}
	var answer struct {
		Zones []cloudDNSZone `json:"managedZones"`
		Next  string         `json:"nextPageToken,omitempty"`
	}
	answer.Zones, answer.Next = googlePage(r, zones)
	writeJSON(w, http.StatusOK, answer)
}

func (c *CloudDNS) list(w http.ResponseWriter, r *http.Request, zone string) {
	var sets []cloudDNSRecordSet
	for _, name := range slices.Sorted(maps.Keys(c.sets)) {
		if dns.IsSubDomain(zone, name) && matches(r, "name", name) && matches(r, "type", "TXT") {
			sets = append(sets, c.sets[name])
		}
	}
	var answer struct {
		Sets []cloudDNSRecordSet `json:"rrsets"`
		Next string              `json:"nextPageToken,omitempty"`
	}
	answer.Sets, answer.Next = googlePage(r, sets)
	writeJSON(w, http.StatusOK, answer)
}

// change applies all of one or nothing. A deletion must match exactly, and an addition must be new.
func (c *CloudDNS) change(w http.ResponseWriter, r *http.Request, zone string) {
	var change struct {
		Additions []cloudDNSRecordSet `json:"additions"`
		Deletions []cloudDNSRecordSet `json:"deletions"`
		ID        string              `json:"id"`
		Status    string              `json:"status"`
	}
	if json.NewDecoder(r.Body).Decode(&change) != nil || len(change.Additions)+len(change.Deletions) == 0 {
		googleFail(w, http.StatusBadRequest, "required", "The 'entity.change' parameter is required but was missing.")
		return
	}
	next := maps.Clone(c.sets)
	for i, set := range change.Deletions {
		if old, exists := next[set.Name]; !exists {
			googleFail(w, http.StatusNotFound, "notFound", fmt.Sprintf("The 'entity.change.deletions[%d]' resource does not exist.", i))
			return
		} else if old.Type != set.Type || old.TTL != set.TTL || !slices.Equal(old.Values, set.Values) {
			googleFail(w, http.StatusPreconditionFailed, "conditionNotMet", fmt.Sprintf("Precondition not met for 'entity.change.deletions[%d]'", i))
			return
		}
		delete(next, set.Name)
	}
	for i, set := range change.Additions {
		if _, exists := next[set.Name]; exists {
			googleFail(w, http.StatusConflict, "alreadyExists", fmt.Sprintf("The resource 'entity.change.additions[%d]' already exists", i))
			return
		} else if set.Type != "TXT" || !dns.IsFqdn(set.Name) || !dns.IsSubDomain(zone, set.Name) || !distinct(set.texts()) {
			googleFail(w, http.StatusBadRequest, "invalid", fmt.Sprintf("Invalid value for 'entity.change.additions[%d]'", i))
			return
		}
		set.Kind = "dns#resourceRecordSet"
		next[set.Name] = set
	}
	for _, set := range slices.Concat(change.Deletions, change.Additions) {
		if err := replace(c.dns, set.Name, next[set.Name].texts()); err != nil {
			googleFail(w, http.StatusInternalServerError, "backendError", err.Error())
			return
		}
	}
	c.sets, change.ID, change.Status = next, strconv.FormatInt(c.Requests(), 10), "pending"
	writeJSON(w, http.StatusOK, change)
}

func googlePage[T any](r *http.Request, items []T) (_ []T, nextToken string) {
	number, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Query().Get("pageToken"), "+/="))
	items, more := page(items, number)
	if more {
		nextToken = fmt.Sprint("+/=", number+1)
	}
	return items, nextToken
}

func googleFail(w http.ResponseWriter, status int, reason, message string) {
	type detail struct {
		Code    int                 `json:"code"`
		Message string              `json:"message"`
		Errors  []map[string]string `json:"errors"`
	}
	writeJSON(w, status, map[string]detail{"error": {status, message, []map[string]string{{"reason": reason, "message": message}}}})
}
