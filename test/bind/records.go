package bind

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
)

// TXT returns the values at name itself, sorted. It follows no CNAME.
func (s *Server) TXT(name string) ([]string, error) {
	answer, err := s.exchange(new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.TypeTXT))
	if err != nil {
		return nil, err
	}
	var values []string
	for _, rr := range answer.Answer {
		if txt, ok := rr.(*dns.TXT); ok && strings.EqualFold(txt.Hdr.Name, dns.Fqdn(name)) {
			values = append(values, strings.Join(txt.Txt, ""))
		}
	}
	slices.Sort(values)
	return values, nil
}

// Update adds records, given in zone-file syntax with whole names.
func (s *Server) Update(add ...string) error { return s.change(add, (*dns.Msg).Insert) }

// Remove removes records, given as for Update.
func (s *Server) Remove(records ...string) error { return s.change(records, (*dns.Msg).Remove) }

// ZoneOf returns the innermost zone that holds name, or "".
func (s *Server) ZoneOf(name string) string {
	var found string
	for _, zone := range s.Zones {
		if dns.IsSubDomain(zone, dns.Fqdn(name)) && len(zone) > len(found) {
			found = zone
		}
	}
	return found
}

func (s *Server) change(records []string, change func(*dns.Msg, []dns.RR)) error {
	for _, text := range records {
		rr, err := dns.NewRR(text)
		if err != nil {
			return err
		}
		if rr == nil || s.ZoneOf(rr.Header().Name) == "" {
			return fmt.Errorf("%q is not a record in any of %v", text, s.Zones)
		}
		message := new(dns.Msg).SetUpdate(s.ZoneOf(rr.Header().Name))
		change(message, []dns.RR{rr})
		if _, err := s.exchange(message.SetTsig(dns.Fqdn(s.KeyName), dns.HmacSHA256, 300, time.Now().Unix())); err != nil {
			return fmt.Errorf("%s: %w", text, err)
		}
	}
	return nil
}

func (s *Server) exchange(message *dns.Msg) (*dns.Msg, error) {
	client := dns.Client{Net: "tcp", Timeout: timeout, TsigSecret: map[string]string{dns.Fqdn(s.KeyName): s.KeySecret}}
	answer, _, err := client.Exchange(message, s.Addr)
	if err == nil && answer.Rcode != dns.RcodeSuccess && answer.Rcode != dns.RcodeNameError {
		err = fmt.Errorf("named answered %s", dns.RcodeToString[answer.Rcode])
	}
	return answer, err
}
