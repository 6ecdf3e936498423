package dns01

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/daemon/quota"
)

// longestTurnWait keeps the challenges of a provider that hangs from holding up the workers that other challenges need.
const longestTurnWait = 30 * time.Second

// externalDNS writes records through a provider of external-dns. The protocol changes all the TXT values of a name at once,
// and has no conditional write, so each change is worked out from a fresh list and checked against another.
type externalDNS struct {
	client externalDNSClient
	turns  *quota.Slots
}

func externalDNSTraits(config *spec.ExternalDNS) Traits {
	return Traits{
		PropagationDelay: cloudPropagationDelay,
		build:            func(ctx context.Context, env Env) (Provider, error) { return newExternalDNS(ctx, config.URLRef(), env) },
	}
}

func newExternalDNS(ctx context.Context, ref spec.KeyRef, env Env) (Provider, error) {
	// The Secret chooses the host, and nothing of it is sent there, so it needs no certlet.io/send-to.
	text, err := env.text(ctx, ref, "")
	if err != nil {
		return nil, err
	}
	base, ok := spec.BaseURL(strings.TrimSpace(string(text)))
	if !ok {
		return nil, invalidCredential(ref, "is not a URL such as http://localhost:8888, with no password or query")
	}
	return externalDNS{client: externalDNSClient{http: env.HTTP, base: base}, turns: env.State.externalDNSTurns}, nil
}

func (p externalDNS) Present(ctx context.Context, record Record) error {
	if err := p.ensure(ctx, record, true); err != nil {
		return fmt.Errorf("writing %s through the external-dns provider at %s: %w", record.FQDN, p.client.base.Host, err)
	}
	return nil
}

func (p externalDNS) CleanUp(ctx context.Context, record Record) error {
	if err := p.ensure(ctx, record, false); err != nil && !errors.Is(err, errNoZone) {
		return fmt.Errorf("removing a value from %s through the external-dns provider at %s: %w", record.FQDN, p.client.base.Host, err)
	}
	return nil
}

// ensure makes the record's value present or absent.
func (p externalDNS) ensure(ctx context.Context, record Record, present bool) error {
	// Two challenges would undo each other's change to a name. And providers are written for external-dns, which makes one call at a time.
	waiting, cancel := context.WithTimeout(ctx, longestTurnWait)
	defer cancel()
	release := p.turns.Await(waiting, p.client.base.String())
	if release == nil {
		return errors.New("it is still busy with other challenges")
	}
	defer release()

	name := plainDomain(record.FQDN)
	if err := p.client.negotiate(ctx, name); err != nil {
		return err
	}
	listed, err := p.client.endpointsAt(ctx, name)
	if err != nil || holdsValue(listed, record) == present {
		return err
	}

	change, err := p.plan(ctx, listed, record, present)
	if err != nil {
		return err
	}
	if err := p.client.apply(ctx, change); err != nil {
		return err
	}

	// Providers skip what they cannot write, and report success all the same.
	listed, err = p.client.endpointsAt(ctx, name)
	if err != nil || holdsValue(listed, record) == present {
		return err
	}
	const notShown = "it accepted the change, but its list of records does not show it; " +
		"see its log, and check that it manages this zone, can list it, and is not in a dry run"
	if !present {
		return errors.New(notShown)
	}
	// CleanUp sends no blind deletion, since a provider may take that for all the values of the name, and others' would go too.
	return errors.New(notShown + ". If it wrote the TXT value, delete that by hand, since certlet deletes only what is listed")
}

// plan returns the change that adds the record's value to what is listed at its name, or removes it.
func (p externalDNS) plan(ctx context.Context, listed []endpoint, record Record, add bool) (changes, error) {
	old, err := rewritableTXT(listed)
	if err != nil {
		return changes{}, err
	}
	// external-dns quotes the TXT values that it writes, so that is the form which every provider takes.
	quoted := `"` + record.Value + `"`
	if old == nil {
		created, err := p.client.adjust(ctx, endpoint{Name: plainDomain(record.FQDN), Type: typeTXT, TTL: ttl, Targets: []string{quoted}})
		return changes{Create: []endpoint{created}}, err
	}

	updated := *old
	updated.Targets = slices.DeleteFunc(slices.Clone(old.Targets), record.isValue)
	if add {
		updated.Targets = append(updated.Targets, quoted)
	}
	if len(updated.Targets) == 0 {
		return changes{Delete: []endpoint{*old}}, nil
	}
	return changes{UpdateOld: []endpoint{*old}, UpdateNew: []endpoint{updated}}, nil
}

func holdsValue(listed []endpoint, record Record) bool {
	return slices.ContainsFunc(listed, func(e endpoint) bool { return e.Type == typeTXT && slices.ContainsFunc(e.Targets, record.isValue) })
}

// survivesRewrite matches a TXT value that means the same when it is sent back as it was listed: one in quotes, or a single word.
// The RFC 2136 provider, for one, lists values bare and reads them as a zone file would. It also lists each 255 bytes of a
// long value as a value.
var survivesRewrite = regexp.MustCompile(`^(".*"|[\w.,:=+/@-]{1,254})$`)

// rewritableTXT returns the TXT values of a name as one endpoint, or nil if there are none. Some providers list an endpoint
// for each value. It fails if writing that endpoint could change a record of someone else's.
func rewritableTXT(listed []endpoint) (*endpoint, error) {
	const remedy = "; remove that record, or point the name at another with a CNAME and set cnameStrategy: Follow"
	var merged *endpoint
	for _, e := range listed {
		switch {
		case e.Type == typeCNAME:
			return nil, errors.New("the name is a CNAME, which was left alone; set cnameStrategy: Follow, or remove the CNAME")
		case e.Type != typeTXT:
			continue
		case e.SetIdentifier != "":
			return nil, errors.New("the name has a TXT record with a routing policy (setIdentifier), which was left alone" + remedy)
		case slices.ContainsFunc(e.Targets, func(value string) bool { return !survivesRewrite.MatchString(value) }):
			return nil, errors.New("the name has another TXT value, with spaces, special characters or over 254 bytes, " +
				"which the provider might alter if it were written back" + remedy)
		case merged == nil:
			merged = &e
		case e.TTL != merged.TTL || !slices.Equal(e.ProviderSpecific, merged.ProviderSpecific) || !maps.Equal(e.Labels, merged.Labels):
			return nil, errors.New("the name has TXT records that differ in their TTL or settings, which one update would make the same" + remedy)
		default:
			merged.Targets = slices.Concat(merged.Targets, e.Targets)
		}
	}
	return merged, nil
}
