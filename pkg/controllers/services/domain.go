package services

import (
	"bytes"
	"strings"

	"github.com/miekg/dns"

	"github.com/certlet/certlet/internal/api/spec"
)

const defaultDomain = "cluster.local"

func parseDomain(text string) (string, bool) {
	domain, err := spec.DNSName(strings.Trim(text, ". \t"))
	return domain, err == nil && !strings.HasPrefix(domain, "*")
}

// searchedDomain returns the D of the search list that a kubelet writes:
// <namespace>.svc.D svc.D D. No other entry is taken for the cluster's domain.
func searchedDomain(resolvConf []byte) (string, bool) {
	config, err := dns.ClientConfigFromReader(bytes.NewReader(resolvConf))
	if err != nil {
		return "", false
	}
	for search := config.Search; len(search) >= 3; search = search[1:] {
		_, belowNamespace, _ := strings.Cut(dns.CanonicalName(search[0]), ".")
		if services := "svc." + dns.CanonicalName(search[2]); belowNamespace == services && dns.CanonicalName(search[1]) == services {
			return parseDomain(search[2])
		}
	}
	return "", false
}
