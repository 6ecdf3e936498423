package status

import (
	"testing"
	"time"
)

func TestAnObjectExpiresSoonOnlyIfItIsNotRenewed(t *testing.T) {
	const day = 24 * time.Hour
	s := &Survey{now: time.Now()}
	in := s.now.Add
	for name, test := range map[string]struct {
		notAfter, renewal time.Time
		ready             bool
	}{
		"no dates":                    {ready: true},
		"short-lived, and on course":  {in(time.Hour), in(40 * time.Minute), true},
		"due just now":                {in(2 * day), in(-time.Minute), true},
		"long overdue":                {in(2 * day), in(-28 * day), false},
		"never renewed":               {in(2 * day), time.Time{}, false},
		"never renewed, but far away": {in(15 * day), time.Time{}, true},
	} {
		if got := s.CheckExpiry(Entry{Ready: true, NotAfter: test.notAfter, RenewalTime: test.renewal}, 14*day); got.Ready != test.ready {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
