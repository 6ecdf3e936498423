package signing

import (
	"net/netip"
	"time"
)

const (
	// IdentityPath takes an IdentityRequest, and answers with an Identity.
	IdentityPath = "/v1/identity"
	// StalePath takes a StaleReport, and answers with a StaleAnswer. Only the leader serves it.
	StalePath = "/v1/identity/stale"
)

// NotLeader is the reason with which a standby refuses a StaleReport.
const NotLeader = "NotLeader"

// IdentityRequest asks for a pod's certificate.
type IdentityRequest struct {
	// CSR is DER. It gives the key, and must have no extensions. Its subject is ignored.
	CSR []byte `json:"csr"`
}

// Identity is a pod's certificate, with what the sidecar must know of the Pod as it runs. certlet inject cannot tell it that,
// since other tools and admission may change the Pod afterwards.
type Identity struct {
	Certificate
	// Endpoints are where the pod's programs may serve the identity.
	Endpoints []netip.AddrPort `json:"endpoints,omitempty"`
	// OneUser means that all containers that mount the files run as the sidecar's user, so no other user needs to read the key.
	OneUser bool `json:"oneUser,omitempty"`
	// Warnings are for the sidecar's log.
	Warnings []string `json:"warnings,omitempty"`
}

// StaleReport says that a handshake with one of the pod's ports has shown an identity that the sidecar has replaced.
// The sidecar repeats it at least every StaleReportInterval, for as long as that is so.
type StaleReport struct {
	Port uint16 `json:"port"`
	// NotBefore and NotAfter are those of the earlier identity.
	NotBefore time.Time `json:"notBefore"`
	NotAfter  time.Time `json:"notAfter"`
	// Reloads means that the sidecar was set up to tell the program of each renewal.
	Reloads bool `json:"reloads,omitempty"`
}

// StaleReportInterval is the longest time between two StaleReports of a pod.
const StaleReportInterval = 15 * time.Second

// StaleAnswer says, for the sidecar's log, what certlet does about a StaleReport.
type StaleAnswer struct {
	Message string `json:"message"`
}
