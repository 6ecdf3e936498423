package inspect

import (
	"cmp"
	"context"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/pki"
)

// maxSerials is how many entries of a CRL are shown.
const maxSerials = 20

// Report describes a Subject. It also returns what a client would refuse, each as a sentence.
func (j *Judge) Report(ctx context.Context, s Subject) (text string, problems []string) {
	r := &report{Judge: j, subject: s, principals: s.principals(), numbers: map[string]int{}}
	r.line(0, s.Title)
	for _, p := range s.parts {
		r.part(ctx, p)
	}
	if len(s.others) > 0 {
		r.line(1, "Not shown: "+strings.Join(s.others, ", "))
	}
	return r.text.String(), r.problems
}

type report struct {
	*Judge
	subject    Subject
	principals []*x509.Certificate
	// numbers has the number under which each certificate was shown, by its raw bytes.
	numbers map[string]int

	text     strings.Builder
	problems []string
	// depth is the indentation of what a part holds.
	depth int
}

// line keeps what a certificate says from moving the cursor, or passing for a line of the report.
func (r *report) line(depth int, text string) {
	r.text.WriteString(strings.Repeat("  ", depth) + diag.Plain(text) + "\n")
}

func (r *report) field(label, value string) {
	if value != "" {
		r.line(r.depth+1, fmt.Sprintf("%-13s%s", label+":", value))
	}
}

func (r *report) problem(format string, args ...any) {
	r.problems = append(r.problems, diag.Plain(r.subject.Title+": "+fmt.Sprintf(format, args...)))
}

func (r *report) part(ctx context.Context, p part) {
	r.depth = 1
	if heading := strings.Join(nonEmpty(p.name, p.format), ", "); heading != "" {
		r.line(1, heading)
		r.depth = 2
	}

	for _, cert := range p.certificates {
		if number, shown := r.numbers[string(cert.Raw)]; shown {
			r.line(r.depth, fmt.Sprintf("Certificate %d, as above", number))
			continue
		}
		r.certificate(ctx, cert)
	}
	if p.key != nil {
		r.key(p)
	}
	for _, list := range p.lists {
		r.list(list)
	}

	for _, remark := range nonEmpty(p.locked, p.caveat) {
		r.line(r.depth, "It "+remark)
	}
	if p.damage != "" {
		r.line(r.depth, "It "+p.damage)
		r.problem("%s %s", cmp.Or(p.name, "it"), p.damage)
	}
}

func (r *report) certificate(ctx context.Context, cert *x509.Certificate) {
	number := len(r.numbers) + 1
	r.numbers[string(cert.Raw)] = number

	r.line(r.depth, fmt.Sprintf("Certificate %d: %s", number, role(cert)))
	r.field("Subject", cert.Subject.String())
	r.field("Names", strings.Join(alternativeNames(cert), ", "))
	r.field("Issuer", cert.Issuer.String())
	r.field("Not before", dates.Format(cert.NotBefore))
	r.field("Not after", r.when(cert.NotAfter))
	r.field("Usages", strings.Join(spec.UsageNames(cert.KeyUsage, cert.ExtKeyUsage), ", "))
	r.field("Permits", strings.Join(subtrees(pki.ConstraintsOf(cert).Permitted), ", "))
	r.field("Excludes", strings.Join(subtrees(pki.ConstraintsOf(cert).Excluded), ", "))
	r.field("CRL at", strings.Join(cert.CRLDistributionPoints, ", "))
	if pki.ParseError(cert) == nil {
		r.field("Key", describeKey(cert.PublicKey))
		r.field("Signature", cert.SignatureAlgorithm.String())
		r.field("Serial", pki.Serial(cert))
	}
	r.field("SHA-256", pki.Fingerprint(cert))
	if !slices.ContainsFunc(r.principals, cert.Equal) {
		return
	}

	verifies, path := r.verify(r.subject, cert)
	r.field("Verifies", verifies.String())
	if verifies.bad {
		r.problem("certificate %d does not verify%s", number, verifies.rest)
	}
	revoked := r.revoked(ctx, r.subject, path)
	r.field("Revoked", revoked.String())
	if revoked.bad {
		r.problem("certificate %d is revoked%s", number, revoked.rest)
	}
}

func (r *report) key(p part) {
	cert := r.subject.certificateFor(p.key)
	switch {
	case cert != nil && r.numbers[string(cert.Raw)] > 0:
		r.line(r.depth, fmt.Sprintf("The private key of certificate %d (not shown)", r.numbers[string(cert.Raw)]))
	case cert != nil || len(r.subject.certificates()) == 0:
		r.line(r.depth, "A private key (not shown): "+describeKey(p.key))
	default:
		r.line(r.depth, "A private key (not shown) that matches no certificate here: "+describeKey(p.key))
		r.problem("the private key in %s matches no certificate", cmp.Or(p.name, "it"))
	}
}

func (r *report) list(list *x509.RevocationList) {
	r.line(r.depth, "CRL")
	r.field("Issuer", list.Issuer.String())
	if list.Number != nil {
		r.field("Number", list.Number.String())
	}
	r.field("This update", dates.Format(list.ThisUpdate))
	if !list.NextUpdate.IsZero() {
		r.field("Next update", r.when(list.NextUpdate))
		if r.Now.After(list.NextUpdate) {
			r.problem("the CRL of %q lapsed at %s", list.Issuer.String(), dates.Format(list.NextUpdate))
		}
	}
	r.listSignature(list)

	entries := list.RevokedCertificateEntries
	r.field("Entries", fmt.Sprint(len(entries)))
	for _, entry := range entries[:min(len(entries), maxSerials)] {
		r.field("Revoked", fmt.Sprintf("serial %s at %s", pki.SerialText(entry.SerialNumber), dates.Format(entry.RevocationTime)))
	}
	if len(entries) > maxSerials {
		r.field("Revoked", fmt.Sprintf("%d more; to look for a certificate, inspect that with --crl-file", len(entries)-maxSerials))
	}
}

func (r *report) listSignature(list *x509.RevocationList) {
	known := slices.Concat(r.Roots, r.subject.certificates(), r.published)
	named := slices.DeleteFunc(known, func(ca *x509.Certificate) bool { return !pki.ListOf(list, ca) })
	switch {
	case len(named) == 0:
		r.field("Verifies", "not known; give the certificate of its CA as --ca-file")
	case pki.ListSignedBy(list, named[0]):
		r.field("Verifies", "yes, with "+pki.Describe(named[0]))
	default:
		r.field("Verifies", "no: "+pki.Describe(named[0])+" did not sign it")
		r.problem("the CRL of %q has a wrong signature", list.Issuer.String())
	}
}

func (r *report) when(t time.Time) string {
	if t.Before(r.Now) {
		return fmt.Sprintf("%s (%s ago)", dates.Format(t), duration.HumanDuration(r.Now.Sub(t)))
	}
	return fmt.Sprintf("%s (in %s)", dates.Format(t), duration.HumanDuration(t.Sub(r.Now)))
}

func role(cert *x509.Certificate) string {
	switch {
	case cert.IsCA && isRoot(cert):
		return "a root CA"
	case cert.IsCA:
		return "an intermediate CA"
	case isRoot(cert):
		return "self-signed"
	}
	return "a leaf"
}

func alternativeNames(cert *x509.Certificate) []string {
	all := pki.Names(cert)
	if len(cert.Subject.Names) > 0 {
		// The first is the subject.
		return all[1:]
	}
	return all
}

func subtrees(s pki.Subtrees) []string {
	all := slices.Concat(s.DNS, s.Emails, s.URIs)
	for _, network := range s.IPs {
		all = append(all, network.String())
	}
	return all
}

// describeKey has the hash by which a key is pinned, and by which a key file can be matched with its certificate.
func describeKey(key crypto.PublicKey) string {
	der, err := x509.MarshalPKIXPublicKey(key)
	if err != nil {
		return "of a type that certlet does not know"
	}
	return fmt.Sprintf("%s, public key SHA-256 %x", pki.TypeOf(key), sha256.Sum256(der))
}

func nonEmpty(texts ...string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}
