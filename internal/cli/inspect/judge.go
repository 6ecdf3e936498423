package inspect

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/trust"
)

// Judge says whether certificates verify, and whether they are revoked. It fetches nothing that a certificate points to.
type Judge struct {
	Now time.Time
	// Roots, if there are any, are the only ones that count.
	Roots []*x509.Certificate
	// Lists are CRLs besides those that come with a certificate.
	Lists []*x509.RevocationList

	// The rest is set by LearnFrom.
	namespace string
	published []*x509.Certificate
	book      *trust.Book
	// told are the remote Issuers whose signers have withdrawn something.
	told []string
}

// finding is the answer to one question.
type finding struct {
	// answer is the short form, such as "yes" or "not known". rest goes on from there, and begins with its punctuation.
	answer, rest string
	// bad means that a client would refuse the certificate.
	bad bool
}

func (f finding) String() string { return f.answer + f.rest }

func good(answer, format string, args ...any) finding {
	return finding{answer: answer, rest: fmt.Sprintf(format, args...)}
}

func bad(answer, format string, args ...any) finding {
	return finding{answer: answer, rest: fmt.Sprintf(format, args...), bad: true}
}

// anchors are roots, and where they are from.
type anchors struct {
	// pool is nil for the roots of this machine.
	pool   *x509.CertPool
	source string
}

// anchorsFor returns the roots to try in turn. A Subject that brings roots is held to them, as its users are.
func (j *Judge) anchorsFor(s Subject) []anchors {
	if len(j.Roots) > 0 {
		return []anchors{{pki.Pool(j.Roots), "in --ca-file"}}
	}
	if own := s.roots(); len(own) > 0 {
		return []anchors{{pki.Pool(own), "that comes with it"}}
	}
	return []anchors{{pki.Pool(j.published), "of namespace " + j.namespace}, {nil, "that this machine trusts"}}
}

// verify checks the signatures, dates and constraints of a chain. It also returns the chain, as far as that is known.
func (j *Judge) verify(s Subject, cert *x509.Certificate) (finding, []*x509.Certificate) {
	others := s.certificates()
	path, _ := pki.Path(cert, others, slices.Concat(j.Roots, j.published))
	switch {
	case pki.ParseError(cert) != nil:
		return bad("no", ": Go programs cannot parse it (%v)", pki.ParseError(cert)), path
	case j.Now.After(cert.NotAfter):
		return bad("no", ": it expired at %s", dates.Format(cert.NotAfter)), path
	case j.Now.Before(cert.NotBefore):
		return bad("no", ": it is not valid until %s", dates.Format(cert.NotBefore)), path
	}

	options := x509.VerifyOptions{Intermediates: pki.Pool(others), CurrentTime: j.Now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	if s.served {
		options.KeyUsages = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	}
	for _, roots := range j.anchorsFor(s) {
		options.Roots = roots.pool
		chains, err := cert.Verify(options)
		_, unknown := errors.AsType[x509.UnknownAuthorityError](err)
		switch {
		case unknown:
			continue
		case err != nil:
			return bad("no", ": %v", err), path
		}
		return verified(s, chains[0], roots.source), chains[0]
	}
	return j.noRoot(s, path[len(path)-1]), path
}

func verified(s Subject, path []*x509.Certificate, source string) finding {
	if s.ServerName != "" {
		if err := path[0].VerifyHostname(s.ServerName); err != nil {
			return bad("no", ": it is not valid for %s; if clients use another name, give that as --server-name", s.ServerName)
		}
	}
	if pki.AllowsNoUsage(path) {
		return bad("no", ": a CA in its chain allows none of its usages")
	}
	if len(path) == 1 {
		return good("yes", ", but only as its own root, so a client must trust this very certificate")
	}
	return good("yes", ", up to the root %s %s", pki.Describe(path[len(path)-1]), source)
}

// noRoot explains a chain that ends at top.
func (j *Judge) noRoot(s Subject, top *x509.Certificate) finding {
	issuer := fmt.Sprintf("%q", top.Issuer.String())
	switch {
	case len(j.Roots) > 0:
		return bad("no", ": its chain leads to %s, and not to a root in --ca-file", issuer)
	case len(s.roots()) > 0:
		return bad("no", ": its chain leads to %s, and not to a root that comes with it; to try other roots, give --ca-file", issuer)
	case j.book == nil:
		return bad("no", ": this machine does not trust %s; for a private CA, give --ca-file, or -n NAMESPACE if the CA is certlet's", issuer)
	}
	return bad("no", ": neither namespace %s nor this machine trusts %s; give its root as --ca-file", j.namespace, issuer)
}

// revoked asks the namespace's records and the CRLs about each link of a chain.
func (j *Judge) revoked(ctx context.Context, s Subject, path []*x509.Certificate) finding {
	if found := j.revokedInNamespace(ctx, path); found.bad {
		return found
	}

	lists := slices.Clone(j.Lists)
	for _, p := range s.parts {
		lists = append(lists, p.lists...)
	}
	for i := range len(path) - 1 {
		if slices.ContainsFunc(signedBy(lists, path[i+1]), func(list *x509.RevocationList) bool { return pki.Revokes(list, path[i]) }) {
			return bad("yes", ": the CRL of %s lists serial %s", pki.Describe(path[i+1]), pki.Serial(path[i]))
		}
	}
	return j.notRevoked(ctx, path, lists)
}

// revokedInNamespace returns a bad finding if the namespace's records, or its signers, have withdrawn a link of a chain.
func (j *Judge) revokedInNamespace(ctx context.Context, path []*x509.Certificate) finding {
	if j.book == nil {
		return finding{}
	}
	if why := whyWithdrawn(ctx, j.book.Distrust(ctx), path); why != "" {
		return bad("yes", ", by the records of namespace %s: %s", j.namespace, why)
	}
	// Whoever writes ConfigMaps can name any server, so a signer has no say about a chain that is all this namespace's.
	if !slices.ContainsFunc(path[min(1, len(path)-1):], func(ca *x509.Certificate) bool { return !j.signsHere(ctx, ca) }) {
		return finding{}
	}
	for _, issuer := range j.told {
		if why := whyWithdrawn(ctx, j.book.Distrust(ctx, issuer), path); why != "" {
			return bad("yes", ", by what its signer has told Issuer %s: %s", issuer, why)
		}
	}
	return finding{}
}

// whyWithdrawn returns "" unless a link of a chain is revoked or compromised.
func whyWithdrawn(ctx context.Context, distrust trust.Distrust, path []*x509.Certificate) string {
	// Only revocation is asked about here, so the time is one at which nothing in the chain has expired.
	verdict := distrust.Judge(ctx, path[0], path[1:], trust.Anchors{Public: true}, time.Time{})
	if verdict.KeyIsLost() || (verdict.Flaw == trust.Untrusted && !pki.AllowsNoUsage(path)) {
		return verdict.Why
	}
	return ""
}

// notRevoked says no only if, for every link of the chain, it has the word of something that would know.
func (j *Judge) notRevoked(ctx context.Context, path []*x509.Certificate, lists []*x509.RevocationList) finding {
	top := path[len(path)-1]
	switch {
	case len(path) == 1 && !isRoot(top):
		return good("not known", ", since the certificate of its CA is not at hand")
	case len(path) == 1 && !j.signsHere(ctx, top):
		return finding{answer: "no CA can revoke a root"}
	}

	for i, ca := range path[1:] {
		doubt := j.doubtAbout(ctx, ca, lists)
		switch {
		case doubt != "" && i == 0:
			return good("not known", "%s", doubt)
		case doubt != "":
			return good("not known", " for the intermediate %s%s", pki.Describe(path[i]), doubt)
		}
	}
	switch {
	case !isRoot(top):
		return good("not known", " for the intermediate %s, since the certificate of its CA is not at hand", pki.Describe(top))
	case j.signsHere(ctx, path[min(1, len(path)-1)]):
		return good("no", ", by the records of namespace %s", j.namespace)
	}
	return good("no", ", by its CA's CRL")
}

// doubtAbout returns "" if all that a CA has revoked is known. Otherwise it returns the rest of a sentence that begins "not known".
// A signer's silence is no proof, since the signer may be out of reach, or of a release that reports no revocations.
func (j *Judge) doubtAbout(ctx context.Context, ca *x509.Certificate, lists []*x509.RevocationList) string {
	own := signedBy(lists, ca)
	isCurrent := func(list *x509.RevocationList) bool { return !j.Now.After(list.NextUpdate) }
	switch {
	case j.signsHere(ctx, ca) || slices.ContainsFunc(own, isCurrent):
		return ""
	case len(own) > 0:
		return ", since its CA's CRL lapsed at " + dates.Format(own[0].NextUpdate)
	case j.book != nil:
		return fmt.Sprintf(", since its CA is not one of namespace %s; give the CA's CRL as --crl-file", j.namespace)
	}
	return "; give its CA's CRL as --crl-file, or -n NAMESPACE if the CA is certlet's"
}

// signsHere reports whether certlet has held the key of a CA in the namespace. Vault's CAs have records too, but Vault can
// revoke without certlet.
func (j *Judge) signsHere(ctx context.Context, ca *x509.Certificate) bool {
	return j.book != nil && len(j.book.CA(ctx, pki.ID(ca)).Secrets) > 0
}

func signedBy(lists []*x509.RevocationList, ca *x509.Certificate) []*x509.RevocationList {
	return slices.DeleteFunc(slices.Clone(lists), func(list *x509.RevocationList) bool { return !pki.ListSignedBy(list, ca) })
}
