package rotation

import (
	"crypto/x509"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

func TestFollow(t *testing.T) {
	const propagation = 10 * time.Minute
	root := func(name string, lifetime time.Duration) *x509.Certificate {
		return newRoot(name, lifetime+pki.Backdate, nil).Cert
	}
	a, b, c, brief, expired := root("a", 365*day), root("b", 365*day), root("c", 365*day), root("brief", day), root("expired", 0)
	with := func(roots ...*x509.Certificate) *storage.CA {
		return &storage.CA{CA: &pki.CA{Cert: roots[0], Roots: roots}}
	}
	compromised := &storage.CA{CA: with(c).CA, Compromised: pki.ID(b)}
	follow := func(from Trust, ca *storage.CA, at time.Time, lastLeaf time.Duration) Trust {
		return from.Follow(ca, at, propagation, func() time.Time { return now.Add(lastLeaf) })
	}
	replaced := follow(TrustIn(with(a)), with(b), now, 30*day)

	for name, c := range map[string]struct {
		from        Trust
		ca          *storage.CA
		lastLeaf    time.Duration
		roots       string
		move, prune time.Duration
	}{
		"first":                  {Trust{}, with(a), 0, "a", 0, 0},
		"rotated":                {TrustIn(with(a)), with(b, a), 30 * day, "b a", 0, 0},
		"a rotation's end":       {TrustIn(with(b, a)), with(b), 30 * day, "b", 0, 0},
		"replaced":               {TrustIn(with(a)), with(b), 30 * day, "b a", propagation, 30 * day},
		"replaced, no leaves":    {TrustIn(with(a)), with(b), 0, "b a", propagation, propagation + minOverlap},
		"replaced near its end":  {TrustIn(with(brief)), with(b), 30 * day, "b brief", propagation, day},
		"replaced after its end": {TrustIn(with(expired)), with(b), 30 * day, "b", 0, 0},
		"replaced twice":         {replaced, with(c), 40 * day, "c a b", propagation, 30 * day},
		"put back":               {replaced, with(a), 40 * day, "a b", propagation, 40 * day},
		"compromised":            {replaced, compromised, 30 * day, "c", 0, 0},
		"recalled":               {Trust{Current: pki.AsDER(with(a, b).Roots)}, with(b, a), 30 * day, "b a", 0, 0},
		"recalled in an overlap": {Trust{Current: pki.AsDER(with(a, b).Roots)}, with(b), 30 * day, "b a", propagation, 30 * day},
	} {
		got := follow(c.from, c.ca, now, c.lastLeaf)
		var roots []string
		for _, root := range got.Roots() {
			roots = append(roots, root.Subject.CommonName)
		}
		move, prune := max(got.LeavesMoveAt.Sub(now), 0), max(got.NextRetirement().Sub(now), 0)
		if strings.Join(roots, " ") != c.roots || move != c.move || prune != c.prune || !got.Covers(c.ca) {
			t.Errorf("%s: roots %v, leaves move after %v, pruned after %v; want %s, %v, %v", name, roots, move, prune, c.roots, c.move, c.prune)
		}

		var read Trust
		stored, err := json.Marshal(got)
		if err != nil || json.Unmarshal(stored, &read) != nil {
			t.Fatalf("%s: cannot be stored: %v", name, err)
		}
		if again, _ := json.Marshal(follow(read, c.ca, now.Add(time.Minute), 99*day)); string(again) != string(stored) {
			t.Errorf("%s: the next sync would write again", name)
		}
		if end := follow(read, c.ca, now.Add(40*day), 99*day); len(end.Roots()) != len(c.ca.Roots) || !end.LeavesMoveAt.IsZero() {
			t.Errorf("%s: %d roots outlast their leaves", name, len(end.Replaced))
		}
	}
}
