package dnsapi

import (
	"cmp"
	"crypto/rand"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/miekg/dns"

	"github.com/certlet/certlet/test/bind"
)

// Route53 serves hosted zones and changes of TXT records, and STS at the path /.
type Route53 struct {
	AccessKeyID, SecretAccessKey string
	// Role may be assumed with the access key or with WebIdentityToken.
	Role, WebIdentityToken string
	// Trusts, if set, accepts more web identities.
	Trusts func(token string) bool
	// RoleOnly leaves the access key no right but to assume Role.
	RoleOnly bool

	dns      *bind.Server
	mu       sync.Mutex
	sessions map[string]awsSession
	sets     []recordSet
}

type recordSet struct {
	Name, Type, SetIdentifier string
	MultiValueAnswer          bool
	TTL                       int
	Values                    []string `xml:"ResourceRecords>ResourceRecord>Value"`
}

type hostedZone struct {
	ID      string `xml:"Id"`
	Name    string
	Private bool `xml:"Config>PrivateZone"`
}

type changeInfo struct {
	ID     string `xml:"ChangeInfo>Id"`
	Status string `xml:"ChangeInfo>Status"`
}

// NewRoute53 returns an account that holds every zone of server.
func NewRoute53(server *bind.Server) *Route53 {
	return &Route53{
		AccessKeyID: "AKIA" + rand.Text()[:16], SecretAccessKey: rand.Text(),
		Role: "arn:aws:iam::123456789012:role/dns", WebIdentityToken: rand.Text(),
		dns: server, sessions: map[string]awsSession{},
	}
}

// ZoneID returns the hostedZoneID of a zone.
func (a *Route53) ZoneID(zone string) string {
	return fmt.Sprintf("ZPUBLIC%d", slices.Index(a.dns.Zones, dns.CanonicalName(zone)))
}

func (a *Route53) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	// Vault asks for //, which AWS takes for /.
	if r.URL.Path == "/" || r.URL.Path == "//" {
		r.URL.Path = "/"
		a.serveSTS(w, r, body)
	} else if a.authenticate(w, r, body, "route53", "us-east-1") {
		mux := http.NewServeMux()
		mux.HandleFunc("GET /2013-04-01/hostedzonesbyname", a.listZones)
		mux.HandleFunc("POST /2013-04-01/hostedzone/{id}/rrset", func(w http.ResponseWriter, r *http.Request) {
			a.change(w, r.PathValue("id"), body)
		})
		mux.HandleFunc("GET /2013-04-01/change/{id}", func(w http.ResponseWriter, r *http.Request) {
			writeXML(w, http.StatusOK, "GetChangeResponse", changeInfo{"/change/" + r.PathValue("id"), "INSYNC"})
		})
		mux.ServeHTTP(w, r)
	}
}

// listZones puts a page of private namesakes before each zone.
func (a *Route53) listZones(w http.ResponseWriter, r *http.Request) {
	var zones []hostedZone
	for _, zone := range a.dns.Zones {
		zones = append(zones, hostedZone{"/hostedzone/" + a.ZoneID(zone), zone, false})
		for i := range pageSize {
			zones = append(zones, hostedZone{fmt.Sprintf("/hostedzone/ZPRIVATE%d%s", i, a.ZoneID(zone)), zone, true})
		}
	}
	slices.SortFunc(zones, compareZones)
	first := hostedZone{ID: "/hostedzone/" + r.URL.Query().Get("hostedzoneid"), Name: dns.CanonicalName(r.URL.Query().Get("dnsname"))}
	start, _ := slices.BinarySearchFunc(zones, first, compareZones)
	zones = zones[start:]

	page := struct {
		Zones       []hostedZone `xml:"HostedZones>HostedZone"`
		IsTruncated bool
		NextDNSName string `xml:",omitempty"`
		NextID      string `xml:"NextHostedZoneId,omitempty"`
	}{Zones: zones[:min(pageSize, len(zones))], IsTruncated: len(zones) > pageSize}
	if page.IsTruncated {
		page.NextDNSName, page.NextID = zones[pageSize].Name, strings.TrimPrefix(zones[pageSize].ID, "/hostedzone/")
	}
	writeXML(w, http.StatusOK, "ListHostedZonesByNameResponse", page)
}

// compareZones orders names by their labels in reverse.
func compareZones(a, b hostedZone) int {
	x, y := dns.SplitDomainName(a.Name), dns.SplitDomainName(b.Name)
	slices.Reverse(x)
	slices.Reverse(y)
	return cmp.Or(slices.Compare(x, y), strings.Compare(a.ID, b.ID))
}

func (a *Route53) change(w http.ResponseWriter, zoneID string, body []byte) {
	var request struct {
		XMLName xml.Name `xml:"https://route53.amazonaws.com/doc/2013-04-01/ ChangeResourceRecordSetsRequest"`
		Changes []struct {
			Action string
			Set    recordSet `xml:"ResourceRecordSet"`
		} `xml:"ChangeBatch>Changes>Change"`
	}
	zone := slices.IndexFunc(a.dns.Zones, func(zone string) bool { return a.ZoneID(zone) == zoneID })
	if zone < 0 {
		awsFail(w, http.StatusNotFound, "NoSuchHostedZone", "No hosted zone found with ID: "+zoneID)
	} else if xml.Unmarshal(body, &request) != nil || len(request.Changes) != 1 {
		awsFail(w, http.StatusBadRequest, "InvalidInput", "Invalid XML, or not the one change to a batch that this server takes")
	} else if err := a.apply(a.dns.Zones[zone], request.Changes[0].Action, request.Changes[0].Set); err != nil {
		writeXML(w, http.StatusBadRequest, "InvalidChangeBatch", struct {
			Message string `xml:"Messages>Message"`
		}{err.Error()})
	} else {
		writeXML(w, http.StatusOK, "ChangeResourceRecordSetsResponse", changeInfo{"/change/C" + rand.Text(), "PENDING"})
	}
}

func (a *Route53) apply(zone, action string, set recordSet) error {
	set.Name = dns.CanonicalName(set.Name)
	i := slices.IndexFunc(a.sets, func(old recordSet) bool { return old.Name == set.Name && old.SetIdentifier == set.SetIdentifier })
	switch {
	case !dns.IsSubDomain(zone, set.Name):
		return fmt.Errorf("RRSet with DNS name %s is not permitted in zone %s", set.Name, zone)
	case action != "UPSERT" && action != "DELETE", set.Type != "TXT",
		len(set.Values) != 1, set.MultiValueAnswer != (set.SetIdentifier != ""):
		return fmt.Errorf("this server does not take %s of %v", action, set)
	case !strings.HasPrefix(set.Values[0], `"`):
		return fmt.Errorf("InvalidCharacterString (Value should be enclosed in quotation marks) encountered with '%s'", set.Values[0])
	case action == "DELETE" && i < 0:
		return set.undeletable("it was not found")
	case action == "DELETE" && (a.sets[i].TTL != set.TTL || !slices.Equal(a.sets[i].Values, set.Values)):
		return set.undeletable("the values provided do not match the current values")
	}
	if i >= 0 {
		if action == "UPSERT" && a.sets[i].record() == set.record() {
			a.sets[i] = set
			return nil
		}
		if err := a.dns.Remove(a.sets[i].record()); err != nil {
			return err
		}
		a.sets = slices.Delete(a.sets, i, i+1)
	}
	if action == "DELETE" {
		return nil
	}
	if err := a.dns.Update(set.record()); err != nil {
		return err
	}
	a.sets = append(a.sets, set)
	return nil
}

func (s recordSet) record() string { return txt(s.Name, strings.Trim(s.Values[0], `"`)) }

func (s recordSet) undeletable(why string) error {
	return fmt.Errorf("%s [name='%s', type='TXT', set-identifier='%s'] but %s",
		"Tried to delete resource record set", s.Name, s.SetIdentifier, why)
}
