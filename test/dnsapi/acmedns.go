package dnsapi

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/miekg/dns"

	"github.com/certlet/certlet/test/bind"
)

// acmeDNSValueSize is that of a SHA-256 digest in base64, and the only one accepted.
const acmeDNSValueSize = 43

// AcmeDNS serves /update. Like the real one, it keeps an account's last two values.
type AcmeDNS struct {
	dns      *bind.Server
	zone     string
	mu       sync.Mutex
	accounts map[string]*acmeDNSAccount
}

type acmeDNSAccount struct {
	Username   string `json:"username"`
	Password   string `json:"password"`
	FullDomain string `json:"fulldomain"`
	Subdomain  string `json:"subdomain"`
	values     [2]string
}

type acmeDNSMessage struct {
	Subdomain string `json:"subdomain,omitempty"`
	TXT       string `json:"txt,omitempty"`
	Error     string `json:"error,omitempty"`
}

// NewAcmeDNS returns a server that keeps its records in one of server's zones.
func NewAcmeDNS(server *bind.Server, zone string) *AcmeDNS {
	return &AcmeDNS{dns: server, zone: strings.TrimSuffix(zone, "."), accounts: map[string]*acmeDNSAccount{}}
}

// Register makes an account and a CNAME for each domain, and returns the content for accountSecretRef.
func (a *AcmeDNS) Register(domains ...string) ([]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	made := map[string]*acmeDNSAccount{}
	for _, domain := range domains {
		subdomain := strings.ToLower(rand.Text())
		account := &acmeDNSAccount{Username: rand.Text(), Password: rand.Text(), Subdomain: subdomain, FullDomain: subdomain + "." + a.zone}
		if err := a.dns.Update(fmt.Sprintf("_acme-challenge.%s 1 CNAME %s.", dns.Fqdn(domain), account.FullDomain)); err != nil {
			return nil, err
		}
		a.accounts[account.Username], made[domain] = account, account
	}
	return json.Marshal(made)
}

func (a *AcmeDNS) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var update acmeDNSMessage
	err := json.NewDecoder(r.Body).Decode(&update)
	switch account := a.accounts[r.Header.Get("X-Api-User")]; {
	case r.Method != http.MethodPost || r.URL.Path != "/update":
		http.NotFound(w, r)
	case err != nil || account == nil || account.Password != r.Header.Get("X-Api-Key") || account.Subdomain != update.Subdomain:
		writeJSON(w, http.StatusUnauthorized, acmeDNSMessage{Error: "forbidden"})
	case len(update.TXT) != acmeDNSValueSize:
		writeJSON(w, http.StatusBadRequest, acmeDNSMessage{Error: "bad_txt"})
	case a.push(account, update.TXT) != nil:
		writeJSON(w, http.StatusInternalServerError, acmeDNSMessage{Error: "db_error"})
	default:
		writeJSON(w, http.StatusOK, acmeDNSMessage{TXT: update.TXT})
	}
}

func (a *AcmeDNS) push(account *acmeDNSAccount, value string) error {
	if err := a.dns.Update(txt(account.FullDomain, value)); err != nil {
		return err
	}
	oldest := account.values[0]
	account.values = [2]string{account.values[1], value}
	if oldest == "" || slices.Contains(account.values[:], oldest) {
		return nil
	}
	return a.dns.Remove(txt(account.FullDomain, oldest))
}
