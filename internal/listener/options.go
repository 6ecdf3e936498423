package listener

import (
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/spf13/pflag"

	"github.com/certlet/certlet/internal/api/spec"
)

// Options are the listener's flags.
type Options struct {
	Address string
	hosts   []string
	keysURL string
}

// AddFlags declares the flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Address, "signer-address", ":9443",
		"The address on which the signer and identities controllers listen. Port 443 of the Service <name>-signer leads to it.")
	flags.StringSliceVar(&o.hosts, "signer-hosts", nil,
		"Additional names by which tenants and pods reach --signer-address, each as HOST or HOST:PORT.")
	flags.StringVar(&o.keysURL, "token-keys-url", "",
		"An HTTPS URL with the public keys that verify ServiceAccount tokens. By default certlet reads them from the API server or "+
			"the tokens' issuer.")
}

// Check returns what is wrong with the flags.
func (o Options) Check() error {
	if _, _, err := net.SplitHostPort(o.Address); err != nil {
		return fmt.Errorf("--signer-address: %w", err)
	}
	if o.keysURL != "" {
		if err := checkKeysURL(o.keysURL); err != nil {
			return fmt.Errorf("--token-keys-url: %w", err)
		}
	}
	_, err := parseHosts(o.hosts)
	return err
}

func parseHosts(hosts []string) (urls []*url.URL, _ error) {
	for _, host := range hosts {
		host = strings.ToLower(strings.TrimSpace(host))
		parsed, err := url.Parse("https://" + host)
		if err != nil || parsed.Host != host || !isExactHost(parsed.Hostname()) {
			return nil, fmt.Errorf("--signer-hosts: %q is not a name such as signer.example.com or signer.example.com:8443", host)
		}
		urls = append(urls, parsed)
	}
	return urls, nil
}

// isExactHost reports whether name is an IP address, or a DNS name without a wildcard.
func isExactHost(name string) bool {
	if net.ParseIP(name) != nil {
		return true
	}
	_, err := spec.DNSName(name)
	return err == nil && !strings.Contains(name, "*")
}
