package certificates

import (
	"testing"
	"time"
)

func TestTheThirdLossInARowIsTheLastToBeReissued(t *testing.T) {
	for name, c := range map[string]struct {
		gaps []time.Duration
		want bool
	}{
		"twice":                {[]time.Duration{0, time.Hour}, false},
		"three times":          {[]time.Duration{0, time.Hour, 23 * time.Hour}, true},
		"with a day's respite": {[]time.Duration{0, time.Hour, 25 * time.Hour}, false},
	} {
		r, s, limit := &restorer{last: map[string]lastSeen{}}, state{now: issuedAt}, false
		for _, gap := range c.gaps {
			s.now = s.now.Add(gap)
			limit = r.count("a", s, false) || r.count("a", s, true)
		}
		if limit != c.want {
			t.Errorf("%s: the limit is reached: %t", name, limit)
		}
	}
}
