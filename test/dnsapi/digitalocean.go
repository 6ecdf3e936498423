package dnsapi

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/certlet/certlet/test/bind"
)

// DigitalOcean serves domain records as version 2 of its OpenAPI description has them. It lets a record be made twice.
type DigitalOcean struct {
	Throttle
	Token string

	dns     *bind.Server
	mux     *http.ServeMux
	mu      sync.Mutex
	lastID  int
	records []digitalOceanRecord
}

type digitalOceanRecord struct {
	ID   int    `json:"id"`
	Type string `json:"type"`
	// Name is relative to the zone.
	Name     string `json:"name"`
	Data     string `json:"data"`
	TTL      int    `json:"ttl"`
	Priority *int   `json:"priority"`
	zone     string
}

func (r digitalOceanRecord) fqdn() string { return absolute(r.Name, r.zone) }

// NewDigitalOcean returns an account that holds every zone of server.
func NewDigitalOcean(server *bind.Server) *DigitalOcean {
	d := &DigitalOcean{Token: "dop_v1_" + rand.Text(), dns: server, mux: http.NewServeMux()}
	d.mux.HandleFunc("GET /v2/domains/{domain}/records", d.inZone(d.list))
	d.mux.HandleFunc("POST /v2/domains/{domain}/records", d.inZone(d.create))
	d.mux.HandleFunc("DELETE /v2/domains/{domain}/records/{id}", d.inZone(d.remove))
	return d
}

func (d *DigitalOcean) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case r.Header.Get("Authorization") != "Bearer "+d.Token:
		digitalOceanFail(w, http.StatusUnauthorized, "unauthorized", "Unable to authenticate you.")
	case d.throttled(w.Header()):
		digitalOceanFail(w, http.StatusTooManyRequests, "too_many_requests", "API rate limit exceeded.")
	default:
		d.mux.ServeHTTP(w, r)
	}
}

func (d *DigitalOcean) inZone(next func(w http.ResponseWriter, r *http.Request, zone string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if zone := r.PathValue("domain") + "."; slices.Contains(d.dns.Zones, zone) {
			next(w, r, zone)
		} else {
			digitalOceanFail(w, http.StatusNotFound, "not_found", "There is no such resource.")
		}
	}
}

func (d *DigitalOcean) list(w http.ResponseWriter, r *http.Request, zone string) {
	var answer struct {
		Records []digitalOceanRecord `json:"domain_records"`
		Links   struct {
			Pages struct {
				Next string `json:"next,omitempty"`
			} `json:"pages,omitzero"`
		} `json:"links"`
		Meta struct {
			Total int `json:"total"`
		} `json:"meta"`
	}
	// The filter takes the whole name.
	found := slices.DeleteFunc(slices.Clone(d.records), func(record digitalOceanRecord) bool {
		return record.zone != zone || !matches(r, "type", record.Type) || !matches(r, "name", strings.TrimSuffix(record.fqdn(), "."))
	})
	query := r.URL.Query()
	number, _ := strconv.Atoi(query.Get("page"))
	number = max(number, 1)
	var more bool
	if answer.Records, more = page(found, number-1); more {
		query.Set("page", strconv.Itoa(number+1))
		answer.Links.Pages.Next = "https://" + DigitalOceanHost + r.URL.Path + "?" + query.Encode()
	}
	answer.Meta.Total = len(found)
	writeJSON(w, http.StatusOK, answer)
}

func (d *DigitalOcean) create(w http.ResponseWriter, r *http.Request, zone string) {
	var record digitalOceanRecord
	if json.NewDecoder(r.Body).Decode(&record) != nil || record.Type != "TXT" || record.Name == "" || record.Data == "" || record.TTL < 30 {
		digitalOceanFail(w, http.StatusUnprocessableEntity, "unprocessable_entity", "The record is not valid.")
		return
	}
	d.lastID++
	record.ID, record.zone = d.lastID, zone
	if err := d.dns.Update(txt(record.fqdn(), record.Data)); err != nil {
		digitalOceanFail(w, http.StatusInternalServerError, "server_error", err.Error())
		return
	}
	d.records = append(d.records, record)
	writeJSON(w, http.StatusCreated, map[string]digitalOceanRecord{"domain_record": record})
}

func (d *DigitalOcean) remove(w http.ResponseWriter, r *http.Request, zone string) {
	i := slices.IndexFunc(d.records, func(record digitalOceanRecord) bool {
		return record.zone == zone && strconv.Itoa(record.ID) == r.PathValue("id")
	})
	if i < 0 {
		digitalOceanFail(w, http.StatusNotFound, "not_found", "There is no such resource.")
		return
	}
	gone := d.records[i]
	d.records = slices.Delete(d.records, i, i+1)
	twin := func(other digitalOceanRecord) bool { return other.fqdn() == gone.fqdn() && other.Data == gone.Data }
	if !slices.ContainsFunc(d.records, twin) {
		if err := d.dns.Remove(txt(gone.fqdn(), gone.Data)); err != nil {
			digitalOceanFail(w, http.StatusInternalServerError, "server_error", err.Error())
			return
		}
	}
	w.WriteHeader(http.StatusNoContent)
}

func digitalOceanFail(w http.ResponseWriter, status int, id, message string) {
	writeJSON(w, status, map[string]string{"id": id, "message": message, "request_id": rand.Text()})
}
