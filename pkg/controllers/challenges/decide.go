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
	// cleanUpTries is how often the clean-up of a presented challenge may fail before it is given up. That takes a day.
	cleanUpTries = 150
	// unpresentedCleanUpTries is the same for a challenge that was never presented, so that there may be nothing to remove.
	unpresentedCleanUpTries = 3
)

// cleaningUp is the prefix of Backoff.Config for a challenge whose clean-up has failed.
const cleaningUp = "clean up"

type action string

const (
	doNothing action = "nothing"
	doPresent action = "present"
	doCleanUp action = "clean up"
	doDelete  action = "delete"
)

// nextAction says what a challenge needs. The challenge is nil if its Secret is damaged. It is wanted if an order lists it.
// obsolete returns the challenges for the same domain that no order lists.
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
		// Cleaning up the other challenge would remove this answer too, so this challenge waits, unless that clean-up has failed.
		samePlace := other.Token == challenge.Token || dns01.TraitsOf(challenge.Solver.DNS01).SingleValue
		if samePlace && !strings.HasPrefix(other.Backoff.Config, cleaningUp) {
			return doNothing
		}
	}
	return doPresent
}

func needsPresenting(challenge *acme.Challenge, now time.Time) bool {
	if challenge.Presented.IsZero() {
		return true
	}
	selfChecked := challenge.Solver.WaitInsteadOfSelfCheck == nil
	return selfChecked && now.Sub(challenge.Presented) >= presentInterval
}

// recordSelfCheck notes how a self-check ended, and returns when to look again unless that made the challenge ready.
func recordSelfCheck(challenge *acme.Challenge, err error, propagationDelay time.Duration, now time.Time) time.Time {
	if err == nil {
		challenge.Seen = dates.Earliest(challenge.Seen, now.UTC())
		challenge.Unseen = ""
		return readyAt(challenge, challenge.Seen.Add(propagationDelay), now)
	}

	challenge.Seen = time.Time{}
	newCause := withoutAddresses(challenge.Unseen) != withoutAddresses(err.Error())
	if newCause && now.Sub(challenge.Begun) >= selfCheckGrace {
		challenge.Unseen = err.Error()
	}
	return acme.NextPoll(challenge.Begun, now)
}

// readyAt makes the challenge ready if due has come, and otherwise returns due.
func readyAt(challenge *acme.Challenge, due, now time.Time) time.Time {
	challenge.Ready = !now.Before(due)
	if challenge.Ready {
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

// withoutAddresses removes the host:port pairs, which differ between tries that fail in the same way. It works on text
// because the earlier error is known only from the Secret.
func withoutAddresses(message string) string { return addresses.ReplaceAllString(message, "") }
