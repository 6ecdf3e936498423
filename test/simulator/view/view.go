// Package view is what users can see of a cluster: objects and their status, Secrets, Bundles' targets, and how commands end.
// Like the model, it shares no code with certlet.
package view

import (
	"crypto/x509"
	"time"

	"github.com/certlet/certlet/test/simulator/history"
)

// These are the annotations that the manual tells users about.
const (
	PolicyAnnotation      = "certlet.io/policy"
	ReplacesAnnotation    = "certlet.io/replaces"
	AdoptAnnotation       = "certlet.io/adopt"
	IssuerAnnotation      = "certlet.io/issuer-name"
	CertificateAnnotation = "certlet.io/certificate-name"
)

// Cluster is one look at all namespaces.
type Cluster struct {
	Now        time.Time
	Namespaces map[string]*Namespace
	Vault      Vault
}

// Vault is what its operator knows of the outside CA.
type Vault struct {
	State history.VaultState
	// Roots has the present one last.
	Roots   []*x509.Certificate
	Revoked []*x509.Certificate
}

// Namespace is what one namespace holds. Objects and Secrets are by name.
type Namespace struct {
	Name string
	Daemon
	Issuers      map[string]*Issuer
	Certificates map[string]*Certificate
	Bundles      map[string]*Bundle
	Secrets      map[string]*Secret
	// Targets are the ConfigMaps that are no objects.
	Targets map[string]*Target
	// LastWarning is the time of the latest Event of the type Warning.
	LastWarning time.Time
}

// Daemon is how far a namespace's certlet has got.
type Daemon struct {
	Running bool
	// Settled means that certlet has had the time to react to every step: it runs, or --once has just ended.
	Settled bool
	// Calm means that it has also been left alone for longer than any hold or back-off lasts.
	Calm bool
	// Restless means that it went on writing for minutes after the last step.
	Restless bool
	// Exit is what a daemon printed that ended though nobody stopped it.
	Exit string
}

// Object is what all kinds have.
type Object struct {
	Name string
	// Text is the spec as it was written.
	Text string
	// Invalid means that the spec has a field which does not exist.
	Invalid bool
	Ready   bool
	// Troubled means that the status says something is wrong: it is not Ready, or is Issuing or Degraded.
	Troubled bool
	// Reason and Message are those of the condition that is in trouble. They are for people: the model does not interpret them.
	Reason, Message string
}

// Issuer is an object of that kind.
type Issuer struct {
	Object
	Spec IssuerSpec
	// HasPolicy means that its ConfigMap has the annotation certlet.io/policy.
	HasPolicy bool
}

// Certificate is an object of that kind.
type Certificate struct {
	Object
	Spec CertificateSpec
}

// Bundle is an object of that kind.
type Bundle struct {
	Object
	Spec BundleSpec
}

// Key identifies a key pair by its public half, as DER.
type Key string

// KeyOf returns the key that a certificate is for.
func KeyOf(cert *x509.Certificate) Key { return Key(cert.RawSubjectPublicKeyInfo) }

// Secret is any Secret. Only the keys of a TLS Secret are read.
type Secret struct {
	UID         string
	Annotations map[string]string
	// Key is that in tls.key, or empty.
	Key Key
	// Chain is tls.crt, and Roots is ca.crt.
	Chain, Roots []*x509.Certificate
}

// Cert returns the first certificate in tls.crt. It returns nil if there is none, or no Secret.
func (s *Secret) Cert() *x509.Certificate {
	if s == nil || len(s.Chain) == 0 {
		return nil
	}
	return s.Chain[0]
}

// Annotation returns "" if there is no such annotation, or no Secret.
func (s *Secret) Annotation(name string) string {
	if s == nil {
		return ""
	}
	return s.Annotations[name]
}

// Target is a ConfigMap from which clients load their trust.
type Target struct {
	UID   string
	Roots []*x509.Certificate
	CRLs  []*x509.RevocationList
}

// Outcome is how a step ended.
type Outcome struct {
	// Exit is 0 if the step took effect. A command exits with 2 for no. 1 is for an error, or a step with nothing to act on.
	Exit int
	// Output is for people: the model does not interpret it.
	Output string
	// TimedOut means that --once ran for as long as it may.
	TimedOut bool
	// Revoking is the certificate that was given to revoke --file, or whose number was given to --serial.
	Revoking *x509.Certificate
	// Identity is what a pod received.
	Identity *Secret
	// BackedUp has the keys in the tls.key of each Secret in a backup.
	BackedUp []Key
}

// These are the values of Outcome.Exit.
const (
	ExitYes   = 0
	ExitError = 1
	ExitNo    = 2
)
