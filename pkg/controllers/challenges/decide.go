package challenges

import (
	"regexp"
	"strings"
	"time"

	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer/acme"
	"github.com/certlet/certlet/internal/issuer/acme/dns01"
)

const (
	// selfCheckGrace is how long a self-check may fail before that is worth a write.
	selfCheckGrace = 2 * time.Second
	// presentInterval is how often a challenge that cannot be seen is presented anew, in case it was removed.
	presentInterval = 5 * time.Minute
	// A clean-up is given up after so many failures: for a day, if there is known to be something to remove.
	cleanUpTries, unpresentedCleanUpTries = 150, 3
)

// cleaningUp begins the back-off config of a challenge whose clean-up has failed.
const cleaningUp = "clean up"

type action string

const (
	doNothing action = "nothing"
	doPresent action = "present"
	doCleanUp action = "clean up"
	doDelete  action = "delete"
)

// nextAction says what a challenge needs. It is nil if its Secret is damaged, and wanted if an order lists it.
// obsolete returns the challenges of its domain that no order lists.
func nextAction(challenge *acme.Challenge, wanted bool, obsolete func() []*acme.Challenge) action {
	switch {
	case challenge == nil, !wanted && challenge.Begun.IsZero():
		return doDelete
	case !wanted:
		return doCleanUp
	case challenge.Ready:
		return doNothing
	case !challenge.Begun.IsZero():
		return doPresent
	}
	for _, other := range obsolete() {
		// The other's clean-up would remove this one too. One that keeps failing is not waited for.
		samePlace := other.Token == challenge.Token || dns01.TraitsOf(challenge.Solver.DNS01).SingleValue
		if samePlace && !strings.HasPrefix(other.Backoff.Config, cleaningUp) {
			return doNothing
		}
	}
	return doPresent
}

func needsPresenting(challenge *acme.Challenge, now time.Time) bool {
	return challenge.Presented.IsZero() || challenge.Solver.WaitInsteadOfSelfCheck == nil && now.Sub(challenge.Presented) >= presentInterval
}

// recordSelfCheck notes how a self-check ended, and returns when to look again unless that made the challenge ready.
func recordSelfCheck(challenge *acme.Challenge, err error, propagationDelay time.Duration, now time.Time) time.Time {
	if err == nil {
		challenge.Seen, challenge.Unseen = dates.Earliest(challenge.Seen, now.UTC()), ""
		return readyAt(challenge, challenge.Seen.Add(propagationDelay), now)
	}
	challenge.Seen = time.Time{}
	if now.Sub(challenge.Begun) >= selfCheckGrace && withoutAddresses(challenge.Unseen) != withoutAddresses(err.Error()) {
		challenge.Unseen = err.Error()
	}
	return acme.NextPoll(challenge.Begun, now)
}

// readyAt makes the challenge ready if due has come, and otherwise returns due.
func readyAt(challenge *acme.Challenge, due, now time.Time) time.Time {
	if challenge.Ready = !now.Before(due); challenge.Ready {
		return time.Time{}
	}
	return due
}

func retriesCleanUp(challenge *acme.Challenge) bool {
	if challenge.Presented.IsZero() {
		return challenge.Backoff.Failures < unpresentedCleanUpTries
	}
	return challenge.Backoff.Failures < cleanUpTries
}

var addresses = regexp.MustCompile(`[\w.:\[\]]+:\d+`)

// withoutAddresses leaves out what differs between tries that fail alike. It is compared with stored text, so no error type can serve.
func withoutAddresses(message string) string { return addresses.ReplaceAllString(message, "") }
