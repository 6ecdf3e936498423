package dns01_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/test/externaldns"
	"github.com/certlet/certlet/test/programs"
)

const webhookFormat = "application/external.dns.webhook+json;version=1"

// externalDNS starts external-dns's own server for the zone example.test.
func (f *fixture) externalDNS() spec.DNS01 {
	port, err := programs.FreePort()
	f.check(err)
	address := fmt.Sprint("127.0.0.1:", port)
	server, err := externaldns.Start(f.Context(), f.TempDir(), address, f.dns, "example.test")
	f.check(err)
	f.Cleanup(server.Kill)
	f.env.HTTP = &http.Client{Transport: &http.Transport{}}
	return f.externalDNSAt("\uFEFFhttp://" + address + "/")
}

func (f *fixture) externalDNSAt(url string) spec.DNS01 {
	f.secrets["provider"] = url + "\r\n"
	return spec.DNS01{ExternalDNS: &spec.ExternalDNS{Secret: spec.SecretName{Name: "provider"}}}
}

// recordsAt returns the records at a name as a zone file would have them, sorted.
func (f *fixture) recordsAt(name string) (records []string) {
	answer, _, err := (&dns.Client{Net: "tcp"}).Exchange(new(dns.Msg).SetQuestion(name, dns.TypeTXT), f.dns.Addr)
	f.check(err)
	for _, record := range answer.Answer {
		records = append(records, record.String())
	}
	slices.Sort(records)
	return records
}

func TestExternalDNSLeavesOtherRecordsAsTheyAre(t *testing.T) {
	f := setUp(t)
	provider := f.provider(f.externalDNS())
	for name, c := range map[string]struct{ other, refusal string }{
		"word":      {other: `TXT "site-verification=Ab_1"`},
		"spaces":    {`TXT "v=spf1 -all"`, "might alter"},
		"semicolon": {`TXT "a;b"`, "might alter"},
		"quotes":    {`TXT "\"a\""`, "might alter"},
		"long":      {`TXT "` + strings.Repeat("a", 255) + `" "b"`, "might alter"},
		"alias":     {"CNAME elsewhere.delegated.test.", "cnameStrategy: Follow"},
	} {
		record := challenge(name)
		record.FQDN = "_acme-challenge." + name + "." + zone
		f.check(f.dns.Update(record.FQDN + " 777 " + c.other))
		before := f.recordsAt(record.FQDN)

		err := provider.Present(t.Context(), record)
		if c.refusal != "" {
			f.fails(err, record.FQDN, c.refusal)
		} else {
			f.check(err)
			f.check(f.resolver.Check(t.Context(), record))
			if during := f.recordsAt(record.FQDN); len(during) != 2 || !slices.Contains(during, before[0]) {
				t.Errorf("%s: beside the challenge, %q became %q", name, before, during)
			}
		}
		f.check(provider.CleanUp(t.Context(), record))
		if after := f.recordsAt(record.FQDN); len(before) != 1 || !slices.Equal(after, before) {
			t.Errorf("%s: %q became %q", name, before, after)
		}
	}

	// This provider announces no domain filter, and skips a name outside its zones without an error.
	outside := challenge("outside")
	outside.FQDN, outside.Zone = "_acme-challenge."+otherZone, otherZone
	f.fails(provider.Present(t.Context(), outside), "check that it manages this zone")
	f.check(provider.CleanUp(t.Context(), outside))
}

// cannedProvider gives fixed answers, by method and path, and notes the writes. Its records never change.
type cannedProvider struct {
	answers map[string]string
	writes  []string
}

func (p *cannedProvider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if r.Header.Get("Accept") != webhookFormat || (len(body) > 0 && r.Header.Get("Content-Type") != webhookFormat) {
		w.WriteHeader(http.StatusNotAcceptable)
		return
	}
	w.Header().Set("Content-Type", webhookFormat)
	call := r.Method + " " + r.URL.Path
	answer, isCanned := p.answers[call]
	switch {
	case isCanned:
		_, _ = io.WriteString(w, answer)
	case call == "GET /":
		_, _ = io.WriteString(w, "{}")
	case call == "GET /records":
		_, _ = io.WriteString(w, "null")
	case call == "POST /adjustendpoints":
		_, _ = io.WriteString(w, strings.Replace(string(body), `"recordTTL":60`, `"recordTTL":3600`, 1))
	default:
		p.writes = append(p.writes, string(body))
		w.WriteHeader(http.StatusNoContent)
	}
}

func TestExternalDNSWithTheAnswersOfOtherProviders(t *testing.T) {
	record := challenge("a")
	ours := `"\"` + record.Value + `\""`
	txt := func(targets, more string) string {
		return `{"dnsName":"_acme-challenge.www.example.test","recordType":"TXT","targets":[` + targets + `]` + more + `}`
	}
	listing := func(endpoints ...string) map[string]string {
		return map[string]string{"GET /records": "[" + strings.Join(endpoints, ",") + "]"}
	}
	filter := func(text string) map[string]string { return map[string]string{"GET /": text} }
	update := func(old, next string) string { return `{"updateOld":[` + old + `],"updateNew":[` + next + `]}` }
	const settings = `,"recordTTL":900,"labels":{"id":"7"},"providerSpecific":[{"name":"comment","value":"mine"}]`
	const unchanged = "its list of records does not show it"
	created := `{"create":[` + txt(ours, `,"recordTTL":3600`) + `]}`

	for name, c := range map[string]struct {
		answers      map[string]string
		cleanUp      bool
		write, fails string
	}{
		"a new record is adjusted":            {write: created, fails: unchanged},
		"a value that is not listed may stay": {write: created, fails: "delete that by hand"},
		"what is not listed is not deleted":   {cleanUp: true},
		"settings and quotes stay": {answers: listing(txt(`"\"a b\""`, settings)), fails: unchanged,
			write: update(txt(`"\"a b\""`, settings), txt(`"\"a b\"",`+ours, settings))},
		"an endpoint for each value": {answers: listing(txt(`"a"`, ""), txt(ours, "")), cleanUp: true, fails: unchanged,
			write: update(txt(`"a",`+ours, ""), txt(`"a"`, ""))},
		"the last value": {answers: listing(txt(ours, settings)), cleanUp: true, fails: unchanged,
			write: `{"delete":[` + txt(ours, settings) + `]}`},
		"another spelling of the name": {answers: listing(strings.Replace(txt(ours, ""), "example.test", "Example.TEST.", 1))},
		"a routing policy":             {answers: listing(txt(`"a"`, `,"setIdentifier":"eu"`)), fails: "routing policy"},
		"two TTLs":                     {answers: listing(txt(`"a"`, `,"recordTTL":5`), txt(`"b"`, "")), fails: "differ in their TTL"},

		"an included domain":       {answers: filter(`{"include":[".Example.test."]}`), write: created, fails: unchanged},
		"a similar domain":         {answers: filter(`{"include":["ample.test"]}`), fails: "domain filter"},
		"an excluded domain":       {answers: filter(`{"include":["test"],"exclude":["www.example.test"]}`), fails: "domain filter"},
		"an expression":            {answers: filter(`{"regexInclude":"\\.org$"}`), fails: "domain filter"},
		"an excluding expression":  {answers: filter(`{"regexExclude":"www"}`), fails: "domain filter"},
		"a broken expression":      {answers: filter(`{"regexInclude":"("}`), fails: "not a regular expression"},
		"garbage for a filter":     {answers: filter("<html>"), fails: "does not speak"},
		"garbage for a list":       {answers: map[string]string{"GET /records": `{"error":"no"}`}, fails: "not a list of records"},
		"an empty answer":          {answers: map[string]string{"GET /records": ""}, fails: "not a list of records"},
		"too long a list":          {answers: listing(strings.Repeat(" ", 2<<20)), fails: "limit of 1 MiB"},
		"TXT is dropped":           {answers: map[string]string{"POST /adjustendpoints": "[]"}, fails: "supports TXT"},
		"adjusted to another name": {answers: map[string]string{"POST /adjustendpoints": `[{"dnsName":"a.test"}]`}, fails: "supports TXT"},
	} {
		t.Run(name, func(t *testing.T) {
			f := withoutDNS(t)
			api := &cannedProvider{answers: c.answers}
			f.api = api
			provider := f.provider(f.externalDNSAt("http://localhost:8888"))
			act := provider.Present
			if c.cleanUp {
				act = provider.CleanUp
			}
			if err := act(t.Context(), record); c.fails != "" {
				f.fails(err, "localhost:8888", c.fails)
			} else {
				f.check(err)
			}
			if got := strings.Join(api.writes, "\n"); got != c.write {
				t.Errorf("wrote %s\n want %s", got, c.write)
			}
		})
	}
}

func TestExternalDNSQuotesNoAnswer(t *testing.T) {
	for status, want := range map[int]string{http.StatusOK: "does not speak", http.StatusInternalServerError: "HTTP 500"} {
		f := withoutDNS(t)
		f.secret("the-providers-own-token")
		f.api = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, `{"message":"the-providers-own-token"}`)
		})
		f.fails(f.provider(f.externalDNSAt("http://localhost:8888")).Present(t.Context(), challenge("a")), want)
	}
}

// silence is a server that never answers.
type silence struct{}

func (silence) RoundTrip(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestAnExternalDNSProviderThatHangsHoldsOneWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := withoutDNS(t)
		f.env.HTTP = &http.Client{Transport: silence{}}
		provider := f.provider(f.externalDNSAt("http://localhost:8888"))
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Second)
		defer cancel()

		first := make(chan error)
		go func() { first <- provider.Present(ctx, challenge("a")) }()
		synctest.Wait()
		f.fails(provider.Present(ctx, challenge("b")), "busy with other challenges")
		f.check(ctx.Err())
		f.fails(<-first, "no answer from localhost:8888: timed out")
	})
}
