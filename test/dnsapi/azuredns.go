package dnsapi

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/certlet/certlet/test/bind"
)

// AzureDNS serves TXT record sets as Azure's SDKs for DNS (2018-05-01) and Private DNS (2024-06-01) have them, and Entra ID's logins.
type AzureDNS struct {
	Throttle
	accessTokens
	SubscriptionID, ResourceGroup string
	// One application logs in with ClientSecret or FederatedToken. A node knows it by ClientID or ResourceID.
	TenantID, ClientID, ClientSecret, FederatedToken, ResourceID string
	// Private makes the zones those of Private DNS.
	Private bool

	resourceManager string
	dns             *bind.Server
	mux             *http.ServeMux
	mu              sync.Mutex
	sets            map[string]azureRecordSet
}

// azureRecordSet leaves its properties unparsed, since the two APIs spell them differently, and Go would take either.
type azureRecordSet struct {
	ETag       string                     `json:"etag"`
	Properties map[string]json.RawMessage `json:"properties"`
}

// NewAzureDNS returns a resource group that holds every zone of server, in the cloud with these hosts.
func NewAzureDNS(server *bind.Server, login, resourceManager string) *AzureDNS {
	a := &AzureDNS{
		SubscriptionID: rand.Text(), ResourceGroup: "dns_(prüfung)", TenantID: strings.ToLower(rand.Text()), ClientID: rand.Text(),
		ClientSecret: "a~" + rand.Text() + "+&=", FederatedToken: "eyJ" + rand.Text(), ResourceID: "/subscriptions/" + rand.Text(),
		resourceManager: resourceManager, dns: server, mux: http.NewServeMux(), sets: map[string]azureRecordSet{},
	}
	a.mux.HandleFunc("GET "+login+"/{tenant}/v2.0/.well-known/openid-configuration", a.describeTenant)
	a.mux.HandleFunc("POST "+login+"/{tenant}/oauth2/v2.0/token", a.logIn)
	a.mux.HandleFunc(resourceManager+
		"/subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.Network/{type}/{zone}/TXT/{name}", a.serveRecordSet)
	return a
}

func (a *AzureDNS) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.mux.ServeHTTP(w, r) }

func (a *AzureDNS) serveRecordSet(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	zoneType, zone := r.PathValue("type"), r.PathValue("zone")+"."
	name := absolute(r.PathValue("name"), zone)
	set, exists := a.sets[name]
	switch match := r.Header.Get("If-Match"); {
	case !a.authorized(r):
		azureFail(w, http.StatusUnauthorized, "InvalidAuthenticationToken", "The access token is invalid.")
	case a.throttled(w.Header()):
		azureFail(w, http.StatusTooManyRequests, "SubscriptionRequestsThrottled", "The subscription has made too many requests.")
	case r.URL.Query().Get("api-version") != map[string]string{"dnsZones": "2018-05-01", "privateDnsZones": "2024-06-01"}[zoneType]:
		azureFail(w, http.StatusBadRequest, "InvalidApiVersionParameter", "The api-version is invalid.")
	case r.PathValue("subscription") != a.SubscriptionID:
		azureFail(w, http.StatusNotFound, "SubscriptionNotFound", "The subscription '"+r.PathValue("subscription")+"' could not be found.")
	case r.PathValue("group") != a.ResourceGroup:
		azureFail(w, http.StatusNotFound, "ResourceGroupNotFound", "Resource group '"+r.PathValue("group")+"' could not be found.")
	case !slices.Contains(a.dns.Zones, zone) || a.Private != (zoneType == "privateDnsZones"):
		azureFail(w, http.StatusNotFound, "ParentResourceNotFound", "Parent resource '"+r.PathValue("zone")+"' not found.")
	case r.Method == http.MethodGet && exists:
		writeJSON(w, http.StatusOK, set)
	case r.Method == http.MethodGet:
		azureDNSFail(w, http.StatusNotFound, "NotFound", "The resource record '"+r.PathValue("name")+"' does not exist.")
	case r.Method == http.MethodDelete && !exists:
		w.WriteHeader(http.StatusNoContent)
	case match != "" && match != set.ETag, r.Header.Get("If-None-Match") == "*" && exists:
		azureDNSFail(w, http.StatusPreconditionFailed, "PreconditionFailed", "The record set has been modified (etag mismatch).")
	case r.Method == http.MethodDelete:
		if a.publish(w, name, nil) {
			delete(a.sets, name)
		}
	case r.Method == http.MethodPut:
		a.put(w, r, name)
	default:
		w.WriteHeader(http.StatusMethodNotAllowed)
	}
}

func (a *AzureDNS) put(w http.ResponseWriter, r *http.Request, name string) {
	ttlField, recordsField := "TTL", "TXTRecords"
	if a.Private {
		ttlField, recordsField = "ttl", "txtRecords"
	}
	var set azureRecordSet
	var ttl int
	var records []struct{ Value []string }
	malformed := json.NewDecoder(r.Body).Decode(&set) != nil ||
		json.Unmarshal(set.Properties[ttlField], &ttl) != nil || json.Unmarshal(set.Properties[recordsField], &records) != nil
	var values []string
	for _, record := range records {
		values = append(values, strings.Join(record.Value, ""))
	}
	if malformed || ttl < 1 || !distinct(values) {
		azureDNSFail(w, http.StatusBadRequest, "BadRequest", "The record set is not valid.")
	} else if a.publish(w, name, values) {
		status := http.StatusCreated
		if _, exists := a.sets[name]; exists {
			status = http.StatusOK
		}
		set.ETag = rand.Text()
		a.sets[name] = set
		writeJSON(w, status, set)
	}
}

func (a *AzureDNS) publish(w http.ResponseWriter, name string, values []string) bool {
	err := replace(a.dns, name, values)
	if err != nil {
		azureDNSFail(w, http.StatusInternalServerError, "InternalServerError", err.Error())
	}
	return err == nil
}

// azureFail answers as Resource Manager does, and azureDNSFail as the service behind it.
func azureFail(w http.ResponseWriter, status int, code, message string) {
	writeJSON(w, status, map[string]map[string]string{"error": {"code": code, "message": message}})
}

func azureDNSFail(w http.ResponseWriter, status int, code, message string) {
	writeJSON(w, status, map[string]string{"code": code, "message": message})
}
