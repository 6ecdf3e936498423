// Package issuer is how certlet gets a certificate signed: the interface that each type of Issuer
// implements (this file), the look-up by name (registry.go), and the one gate to a signature (gate.go).
//
// The types are in the packages below this one, and package all lists them.
package issuer

import (
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"math/big"
	"net"
	"slices"
	"time"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// Type is one type of Issuer, such as ca.
type Type interface {
	// Reconcile prepares an Issuer to sign, and reports on it: it publishes roots, registers an account, and so on.
	Reconcile(ctx context.Context, obj *objects.Object, report *objects.Report) error
	// Open returns an Issuer that is ready to sign, or why it is not.
	Open(ctx context.Context, obj *objects.Object) (Issuer, error)
	// Reviewer judges a certificate of this type when Open fails. Otherwise the Issuer's own Review is used.
	Reviewer
}

// RootSource is a Type whose Issuers have roots of their own.
type RootSource interface {
	// Roots returns every root by which an Issuer's certificates are trusted, even while the Issuer cannot sign.
	Roots(ctx context.Context, obj *objects.Object) ([]*x509.Certificate, error)
}

// Issuer signs certificates.
type Issuer interface {
	// Signer identifies what signs. It is stored with each certificate, and must begin with the name of the type and a colon.
	Signer() storage.Signer
	// Sign returns a certificate, or a Response that is Pending. An error ends the request's order, if it has one.
	// Only the Gate calls it.
	Sign(ctx context.Context, request *Request) (Response, error)
	Reviewer
}

// Revoker is a Type whose Issuers can revoke.
type Revoker interface {
	// Revoke returns once the CA has recorded the revocation. It is no error if the certificate was already revoked.
	Revoke(ctx context.Context, obj *objects.Object, revocation Revocation) error
}

// Finder is a Type whose CA keeps the certificates that it has signed.
type Finder interface {
	// Find returns the certificate with a serial number. If the CA has none, the Problem's reason is CannotRevoke.
	Find(ctx context.Context, obj *objects.Object, serial *big.Int) (*x509.Certificate, error)
}

// Revocation asks an Issuer to revoke a certificate that it signed.
type Revocation struct {
	Certificate *x509.Certificate
	Reason      pki.RevocationReason
	Authority   daemon.Authority
	// Tenant is the namespace that asks, or empty for this one.
	Tenant string
	// KeyValidUntil is when the last other certificate for the same key expires, as far as the caller knows.
	KeyValidUntil time.Time
}

// CannotRevoke is the reason of a Problem that no later try will cure.
const CannotRevoke = "CannotRevoke"

// Archive is a Type that knows what an Issuer has published by its name alone. So a spec that is misspelt, changed or
// deleted freezes neither a root nor a CRL. An Archive returns nothing for an Issuer that was never of its type.
type Archive interface {
	// PublishedRoots returns the roots that the Issuer is still trusted by.
	PublishedRoots(ctx context.Context, name string) ([]*x509.Certificate, error)
	// CRLs returns a current list for each CA of the Issuer. With an error, it still returns the lists that it has.
	CRLs(ctx context.Context, name string, authority daemon.Authority) (CRLs, error)
}

// CRLs are the revocation lists of an Issuer.
type CRLs struct {
	// Renewed are the lists that must not lapse. Final are the last lists of CAs whose keys are gone.
	Renewed, Final []*x509.RevocationList
	// Gaps tell users which certificates are refused, or will be, for want of a list.
	Gaps []string
	// Parents are the Issuers that signed the Issuer's CAs. A verifier needs their lists too.
	Parents []string
}

// All returns the renewed lists and the final ones.
func (c CRLs) All() []*x509.RevocationList { return slices.Concat(c.Renewed, c.Final) }

// KeyHolder is a Type that can go on using the keys of an Issuer's CAs, whatever has become of the Issuer's spec.
type KeyHolder interface {
	// RevokeIfSigned is Revoker.Revoke, provided that one of those keys signed the certificate.
	RevokeIfSigned(ctx context.Context, name string, revocation Revocation) (signed bool, _ error)
	// RevokeSerial puts a serial number on the CRL of each of those CAs, since any of them may have signed it. It reports
	// whether the Issuer has any.
	RevokeSerial(ctx context.Context, name string, serial *big.Int, reason pki.RevocationReason) (hasCAs bool, _ error)
	// Maintain renews the CRLs, and keeps the roots published, of an Issuer that cannot be reconciled.
	Maintain(ctx context.Context, name string, report *objects.Report) error
}

// RootKeeper is a Type that signs the roots of Certificates.
type RootKeeper interface {
	// PrepareRoot records what the request on a root's Secret says of its keys, and returns the root to go on from.
	// That is the newest good root if a compromised one has come back, and otherwise the given one.
	PrepareRoot(ctx context.Context, secret string, root storage.TLS, report *objects.Report) (storage.TLS, error)
}

// CRLServer is a Type whose CRLs are served over HTTP.
type CRLServer interface {
	// CRL returns the list of the Issuer's current CA. It writes nothing, so any replica may call it.
	CRL(ctx context.Context, obj *objects.Object) (*x509.RevocationList, error)
}

// A CRL that lapses locks every client out. So it lasts long, and is renewed early.
const (
	CRLLifetime = 30 * 24 * time.Hour
	crlRefresh  = 7 * 24 * time.Hour
)

// CRLRenewal is when a list is signed anew.
func CRLRenewal(list *x509.RevocationList) time.Time { return list.ThisUpdate.Add(crlRefresh) }

// Constrained is an Issuer whose CA may have name constraints.
type Constrained interface {
	PermitsDNSName(name string) bool
	PermitsAddress(ip net.IP) bool
}

// Chained is an Issuer that knows its CA before it signs.
type Chained interface {
	// Authorities returns the CA, or as low a CA as is known, and then the CAs above it.
	Authorities(ctx context.Context) []*x509.Certificate
}

// Rotating is an Issuer whose roots can be declared compromised.
type Rotating interface {
	// Compromised returns the ID of the most recent root that was declared compromised.
	Compromised() string
}

// SelfSigner is the one Issuer that gets private keys: the new certificate's and, if there is one, the previous one's.
type SelfSigner interface {
	WithKeys(next, previous crypto.Signer) Issuer
}

// Request asks for a certificate.
type Request struct {
	Requester Requester
	Template  *pki.Request
	// MinLifetime is the shortest lifetime that the requester can use, in case the CA expires early.
	MinLifetime time.Duration
	// Previous is what the certificate replaces. An Issuer sees it without its key.
	Previous storage.TLS
	// PreviousEnd is when Previous stops working, or the zero time if it does not work now.
	PreviousEnd time.Time
	// Renewal means that Previous is replaced only because of its age.
	Renewal bool
	// Fallback means that the Issuer is the Requester's second choice.
	Fallback bool

	// The Gate sets the rest.
	PublicKey crypto.PublicKey
	// CSR returns a CSR for Template, or for a part of it. If the Requester keeps its key, CSR returns the
	// Requester's own CSR, which the Gate has checked against Template and the Issuer.
	CSR func(*pki.Request, pki.CSRForm) ([]byte, error)
	// Order is the Requester's stored order, or nil.
	Order *storage.Order
	Now   time.Time
}

// Response is an Issuer's answer.
type Response struct {
	// TLS has no key until it has passed the Gate. An Issuer may also leave the Signer for the Gate to fill in.
	storage.TLS
	// Pending is set in place of the certificate while that has yet to come. The Gate never passes it on.
	Pending *Pending
	// Warnings are for the Requester's Events.
	Warnings []controllers.Problem
}

// Pending is the result of a request that takes more than one call of Sign.
type Pending struct {
	// NewOrder, if set, replaces Request.Order. The Gate stores it along with the private key.
	NewOrder *storage.Order
	// Why is the error that the Requester gets meanwhile. It is an objects.Waiting if all is going well.
	Why error
}

// Reviewer judges a stored certificate, whose key it does not see.
type Reviewer interface {
	Review(ctx context.Context, stored storage.TLS, wanted *spec.Certificate, now time.Time) Review
}

// Review is how a stored certificate stands.
type Review struct {
	// Ours means that the certificate is from this Issuer's current CA, or from an earlier one.
	Ours bool
	// Mismatch is the first field of the spec that the certificate does not satisfy. Only fields that the Issuer honours count.
	Mismatch string
	// Roots, if set, are those that the certificate must chain to. Otherwise it is judged by the roots of Current.
	Roots []*x509.Certificate
	// Outdated is why the Issuer would replace the certificate, though it works.
	Outdated string
	// Renewal is when the certificate is due, or the zero time for never.
	Renewal time.Time
	// Current is the certificate with the chain and roots that now go with it.
	Current storage.TLS
	// Note and Warnings are for the Certificate's status.
	Note     string
	Warnings []controllers.Problem
}

// fieldLifetime is the Mismatch of a certificate that lasts too long or too short. The lifetime is compared last.
const fieldLifetime = "duration"

// DiffersBeyondLifetime reports whether the certificate differs from the spec in something other than how long it lasts.
func (r Review) DiffersBeyondLifetime() bool { return r.Mismatch != "" && r.Mismatch != fieldLifetime }

// CannotSign is the Problem for a request that an Issuer's key or constraints rule out. A pki.SignerError is passed on.
func CannotSign(issuer string, cause error) error {
	if failed, ok := errors.AsType[pki.SignerError](cause); ok {
		return failed.Err
	}
	return controllers.Problemf("CannotSign", "Issuer %s cannot sign this spec: %v; change the spec, or use another Issuer", issuer, cause)
}

// NotReady passes an Issuer's Problem on to its users.
func NotReady(issuer string, err error) error {
	if problem := controllers.AsProblem(err); problem != nil {
		return controllers.Problemf("IssuerNotReady", "Issuer %s is not ready: %s", issuer, problem.Message)
	}
	return err
}

// NotReconciled is the error for an Issuer that Type.Reconcile has yet to prepare.
func NotReconciled(issuer string) error {
	return objects.Waitingf("WaitingForIssuer",
		"the issuers controller has yet to prepare Issuer %s; see that Issuer's status, "+
			"and that some certlet runs the issuers controller", issuer)
}
