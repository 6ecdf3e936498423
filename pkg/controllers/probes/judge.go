package probes

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/handshake"
	"github.com/certlet/certlet/internal/pki"
)

// state is what a pod or one of its ports serves. A pod's state is the highest of its ports'. So a port for metrics or for plain
// HTTP does not count against a pod that serves the certificate on another, but a port that cannot be reached does.
type state int

const (
	// noService means that the pod has no port to judge.
	noService state = iota
	noTLS
	otherCertificate
	current
	unreachable
	waiting
	stale
)

// verdict is a state with its evidence.
type verdict struct {
	state state
	// text names the pod and the port, and says what was seen and what to do. It is empty for current and waiting.
	text string
	// expiry is that of what is served, if that is the present certificate or an earlier one.
	expiry time.Time
}

func (s *survey) judge(t target) verdict {
	switch {
	case !isForServers(s.present):
		return verdict{state: noService, text: "the certificate is only for clients, so no server's handshake shows it"}
	case len(t.endpoints) == 0:
		return verdict{state: noService, text: fmt.Sprintf("no Service leads to a TCP port of pod %s", t.Name)}
	case !t.address.IsValid():
		text := fmt.Sprintf("certlet does not dial pod %s, which has the node's address and not one of its own", t.Name)
		return verdict{state: unreachable, text: text}
	}

	var worst verdict
	var expiry time.Time
	for _, e := range t.endpoints {
		v := s.judgeEndpoint(t, e)
		expiry = dates.Earliest(expiry, v.expiry)
		if v.state > worst.state {
			worst = v
		}
	}
	worst.expiry = expiry
	return worst
}

func (s *survey) judgeEndpoint(t target, e endpoint) verdict {
	seen, probed := s.sightings[e]
	port := fmt.Sprintf("port %d of pod %s", e.address.Port(), t.Name)
	switch {
	case !probed:
		return verdict{state: waiting}
	case errors.Is(seen.err, handshake.ErrUnreachable):
		text := port + " cannot be reached; see that it listens, and that no NetworkPolicy keeps certlet's pods out"
		return verdict{state: unreachable, text: text}
	case seen.err != nil && seen.spokeTLS:
		return verdict{state: unreachable, text: port + " has stopped completing TLS handshakes; see the pod's log"}
	case errors.Is(seen.err, handshake.ErrNoAnswer):
		return verdict{state: noTLS, text: port + " does not answer a TLS handshake"}
	case seen.err != nil:
		return verdict{state: noTLS, text: port + " does not speak TLS"}
	case seen.leaf.Equal(s.present):
		return verdict{state: current, expiry: seen.leaf.NotAfter}
	case !s.heldBefore(seen.leaf, t.others):
		return verdict{state: otherCertificate, text: port + " serves a certificate that is not from this Secret"}
	case seen.at.Before(s.loadedBy):
		return verdict{state: waiting, expiry: seen.leaf.NotAfter}
	}
	text := fmt.Sprintf("%s serves an earlier certificate, which ends at %s", port, dates.Format(seen.leaf.NotAfter))
	return verdict{state: stale, text: text, expiry: seen.leaf.NotAfter}
}

// heldBefore reports whether a certificate is an earlier one of the Secret. certlet may not have been running when the Secret held it,
// so an older certificate also counts if it has the same names, or some of them and the same CA.
func (s *survey) heldBefore(seen *x509.Certificate, others []*x509.Certificate) bool {
	if slices.Contains(s.earlier, pki.Fingerprint(seen)) {
		return true
	}
	// A pod's identity has the names of its Services too, but no certificate of a Secret has its URI.
	if seen.NotBefore.After(s.present.NotBefore) || len(seen.URIs) != len(s.present.URIs) {
		return false
	}

	seenNames := sets.New(pki.Names(seen)...)
	hasSameNames := func(cert *x509.Certificate) bool { return seenNames.Equal(sets.New(pki.Names(cert)...)) }
	if slices.ContainsFunc(others, hasSameNames) {
		// It may be an earlier certificate of that other Secret, such as the RSA twin of an ECDSA certificate.
		return false
	}
	sharesAName := seenNames.HasAny(pki.Names(s.present)...)
	return hasSameNames(s.present) || (sharesAName && bytes.Equal(seen.RawIssuer, s.present.RawIssuer))
}
