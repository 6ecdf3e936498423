package dnsapi

import (
	"crypto/md5"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/miekg/dns"

	"github.com/certlet/certlet/test/bind"
)

// Cloudflare serves version 4 of the API for zones and TXT records.
type Cloudflare struct {
	// It accepts Token, or Email with Key.
	Token, Email, Key string

	dns     *bind.Server
	mux     *http.ServeMux
	mu      sync.Mutex
	records []cloudflareItem
}

type cloudflareItem struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Status  string `json:"status,omitempty"`
	Type    string `json:"type,omitempty"`
	Content string `json:"content,omitempty"`
	TTL     int    `json:"ttl,omitempty"`
	zone    string
}

type cloudflareEnvelope[T any] struct {
	Success bool              `json:"success"`
	Errors  []cloudflareError `json:"errors"`
	Result  T                 `json:"result"`
	Info    cloudflarePage    `json:"result_info,omitzero"`
}

type cloudflareError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

type cloudflarePage struct {
	Page       int `json:"page"`
	PerPage    int `json:"per_page"`
	TotalCount int `json:"total_count"`
	TotalPages int `json:"total_pages"`
}

// NewCloudflare returns an account that holds every zone of server.
func NewCloudflare(server *bind.Server) *Cloudflare {
	c := &Cloudflare{Token: rand.Text(), Email: "dns@example.test", Key: rand.Text(), dns: server, mux: http.NewServeMux()}
	c.mux.HandleFunc("GET /client/v4/zones", c.listZones)
	c.mux.HandleFunc("GET /client/v4/zones/{zone}/dns_records", c.inZone(c.list))
	c.mux.HandleFunc("POST /client/v4/zones/{zone}/dns_records", c.inZone(c.create))
	c.mux.HandleFunc("DELETE /client/v4/zones/{zone}/dns_records/{id}", c.inZone(c.remove))
	return c
}

func (c *Cloudflare) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch bearer := r.Header.Get("Authorization"); {
	case bearer == "Bearer "+c.Token, bearer == "" && r.Header.Get("X-Auth-Email") == c.Email && r.Header.Get("X-Auth-Key") == c.Key:
		c.mux.ServeHTTP(w, r)
	case bearer != "":
		cloudflareFail(w, http.StatusForbidden, 9109, "Invalid access token")
	default:
		cloudflareFail(w, http.StatusForbidden, 9103, "Unknown X-Auth-Key or X-Auth-Email")
	}
}

func cloudflareID(text string) string { return fmt.Sprintf("%x", md5.Sum([]byte(text))) }

func (c *Cloudflare) inZone(next func(w http.ResponseWriter, r *http.Request, zone string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, zone := range c.dns.Zones {
			if cloudflareID(zone) == r.PathValue("zone") {
				next(w, r, zone)
				return
			}
		}
		cloudflareFail(w, http.StatusNotFound, 7003, "Could not route to "+r.URL.Path+", perhaps your object identifier is invalid?")
	}
}

// listZones puts a page of pending namesakes, as other accounts may hold, before each zone.
func (c *Cloudflare) listZones(w http.ResponseWriter, r *http.Request) {
	var zones []cloudflareItem
	for _, zone := range c.dns.Zones {
		if name := strings.TrimSuffix(zone, "."); matches(r, "name", name) {
			for i := range pageSize {
				zones = append(zones, cloudflareItem{ID: cloudflareID(zone + strconv.Itoa(i)), Name: name, Status: "pending"})
			}
			zones = append(zones, cloudflareItem{ID: cloudflareID(zone), Name: name, Status: "active"})
		}
	}
	cloudflareList(w, r, zones)
}

func matches(r *http.Request, filter, value string) bool {
	return !r.URL.Query().Has(filter) || strings.EqualFold(r.URL.Query().Get(filter), value)
}

func (c *Cloudflare) list(w http.ResponseWriter, r *http.Request, zone string) {
	part := strings.ToLower(r.URL.Query().Get("content.contains"))
	cloudflareList(w, r, slices.DeleteFunc(slices.Clone(c.records), func(item cloudflareItem) bool {
		return item.zone != zone || !matches(r, "name", item.Name) || !matches(r, "type", item.Type) ||
			!strings.Contains(strings.ToLower(item.Content), part)
	}))
}

func (c *Cloudflare) create(w http.ResponseWriter, r *http.Request, zone string) {
	var item cloudflareItem
	if json.NewDecoder(r.Body).Decode(&item) != nil || item.Type != "TXT" || item.Content == "" || item.TTL != 1 && item.TTL < 60 {
		cloudflareFail(w, http.StatusBadRequest, 1004, "DNS Validation Error")
		return
	}
	if !dns.IsSubDomain(zone, dns.Fqdn(item.Name)) {
		item.Name += "." + strings.TrimSuffix(zone, ".")
	}
	item.ID, item.zone = cloudflareID(rand.Text()), zone
	if slices.ContainsFunc(c.records, func(other cloudflareItem) bool { return other.record() == item.record() }) {
		cloudflareFail(w, http.StatusBadRequest, 81058, "An identical record already exists.")
	} else if cloudflareDone(w, item, c.dns.Update(item.record())) {
		c.records = append(c.records, item)
	}
}

func (c *Cloudflare) remove(w http.ResponseWriter, r *http.Request, zone string) {
	i := slices.IndexFunc(c.records, func(item cloudflareItem) bool { return item.zone == zone && item.ID == r.PathValue("id") })
	if i < 0 {
		cloudflareFail(w, http.StatusNotFound, 81044, "Record does not exist.")
	} else if cloudflareDone(w, cloudflareItem{ID: c.records[i].ID}, c.dns.Remove(c.records[i].record())) {
		c.records = slices.Delete(c.records, i, i+1)
	}
}

func (i cloudflareItem) record() string { return txt(i.Name, strings.Trim(i.Content, `"`)) }

func cloudflareList(w http.ResponseWriter, r *http.Request, items []cloudflareItem) {
	page, _ := strconv.Atoi(r.URL.Query().Get("page"))
	page = max(page, 1)
	pages := slices.Collect(slices.Chunk(items, pageSize))
	answer := cloudflareEnvelope[[]cloudflareItem]{Success: true, Result: []cloudflareItem{},
		Info: cloudflarePage{page, pageSize, len(items), len(pages)}}
	if page <= len(pages) {
		answer.Result = pages[page-1]
	}
	writeJSON(w, http.StatusOK, answer)
}

func cloudflareDone(w http.ResponseWriter, item cloudflareItem, err error) bool {
	if err != nil {
		cloudflareFail(w, http.StatusInternalServerError, 1000, err.Error())
		return false
	}
	writeJSON(w, http.StatusOK, cloudflareEnvelope[cloudflareItem]{Success: true, Result: item})
	return true
}

func cloudflareFail(w http.ResponseWriter, status, code int, message string) {
	writeJSON(w, status, cloudflareEnvelope[*cloudflareItem]{Errors: []cloudflareError{{code, message}}})
}
