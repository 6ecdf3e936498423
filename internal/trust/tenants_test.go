package trust

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/certlet/certlet/internal/api/signing"
)

func TestMergeOfTenants(t *testing.T) {
	checkLaws(t, func(d dice) Tenant {
		poll := Poll{From: fmt.Sprint(d.IntN(2 * maxPolls)), At: d.moment(), Silent: d.flag()}
		poll.Roots = []string{oneOf(d, "aa", "bb")}
		return Tenant{Namespace: "shop", Issuer: "corp", Polls: []Poll{poll}}
	})
}

func TestWhichPollsAreWorthAWrite(t *testing.T) {
	noon := dayOf(start).Add(12 * time.Hour)
	poll := func(from string, after time.Duration, root string, count int) Poll {
		counts := []signing.Count{{Origin: signing.Origin{Root: root}, Count: count}}
		return Poll{From: from, At: noon.Add(after), Holdings: signing.Holdings{Roots: []string{"aa", "bb"}, Certificates: counts}}
	}
	one := []Poll{poll("corp", 0, "aa", 5)}
	var full []Poll
	for i := range maxPolls {
		full = append(full, poll(fmt.Sprint(i), 0, "aa", 5))
	}

	for name, c := range map[string]struct {
		known  []Poll
		poll   Poll
		isNews bool
	}{
		"the first":                            {nil, poll("corp", 0, "aa", 5), true},
		"the same, later that day":             {one, poll("corp", 11*time.Hour, "aa", 5), false},
		"the same, on the next day":            {one, poll("corp", 12*time.Hour, "aa", 5), true},
		"the same, by a clock that is behind":  {one, poll("corp", -day, "aa", 5), false},
		"only a count has changed":             {one, poll("corp", time.Hour, "aa", 4), false},
		"the certificates have moved":          {one, poll("corp", time.Hour, "bb", 5), true},
		"they have, by a clock that is behind": {one, poll("corp", -time.Hour, "bb", 5), true},
		"another Issuer of the namespace":      {one, poll("second", 0, "aa", 5), true},
		"an Issuer too many":                   {full, poll("corp", day, "aa", 5), false},
		"once the others have gone":            {full, poll("corp", 3*day, "aa", 5), true},
	} {
		known := Tenant{Polls: c.known}
		facts, isNews := known.With(c.poll)
		if isNews != c.isNews {
			t.Errorf("%s: it is news: %t", name, isNews)
		}
		isKept := func(p Poll) bool { return p.From == c.poll.From && p.HasSameRoots(c.poll.Holdings) }
		if merged := known.merge(facts); isNews && (!slices.ContainsFunc(merged.Polls, isKept) || len(merged.Polls) > maxPolls) {
			t.Errorf("%s: the record is %+v", name, merged)
		}
	}
}
