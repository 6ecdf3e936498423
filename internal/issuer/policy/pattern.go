package policy

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/spec"
)

// Wildcards stand for whole labels of a host, or whole segments of a path.
const (
	one       = "*"
	oneOrMore = "**"
)

// parts are the labels of a host from the right, or the segments of a path. In a pattern, only the last can be oneOrMore.
type parts []string

func labels(host string) parts {
	all := strings.Split(host, ".")
	slices.Reverse(all)
	return all
}

// host is the reverse of labels.
func (p parts) host() string {
	all := slices.Clone(p)
	slices.Reverse(all)
	return strings.Join(all, ".")
}

// matches takes a wildcard name only where it would take every name that the wildcard stands for.
func (p parts) matches(name parts) bool {
	for i, part := range p {
		switch {
		case i == len(name):
			return false
		case part == oneOrMore:
			return true
		case part != one && part != name[i]:
			return false
		}
	}
	return len(p) == len(name)
}

func (p parts) literal() bool { return !slices.Contains(p, one) && !slices.Contains(p, oneOrMore) }

var errHostPattern = errors.New("is not a DNS name in which * is any whole label, and ** the first")

// hostPattern folds letter case and punycode as a Certificate's dnsNames are folded.
func hostPattern(text string) (parts, error) {
	pattern := labels(strings.TrimSuffix(text, "."))
	for i, label := range pattern {
		if label == one || label == oneOrMore && i == len(pattern)-1 {
			continue
		}
		folded, err := spec.DNSName(label)
		if err != nil || strings.ContainsAny(folded, ".*") {
			return nil, errHostPattern
		}
		pattern[i] = folded
	}
	return pattern, nil
}

// plainHost returns the labels of text if that is a host name as it stands, but for letter case.
func plainHost(text string) parts {
	if name, err := spec.DNSName(text); err == nil && spec.IsWord(text) && name == strings.ToLower(text) {
		return labels(name)
	}
	return nil
}

// textPattern is for the fields of a subject, in which * is any text and letter case counts.
func textPattern(text string) (*regexp.Regexp, error) {
	return regexp.Compile("^" + strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, ".*") + "$")
}

type emailPattern struct {
	local  string
	domain parts
}

func parseEmailPattern(text string) (emailPattern, error) {
	local, domain, _ := strings.Cut(text, "@")
	pattern, err := hostPattern(domain)
	if err != nil || !spec.IsWord(local) || local != one && strings.Contains(local, one) {
		return emailPattern{}, errors.New("is not like ops@example.com, *@example.com or *@**.example.com")
	}
	return emailPattern{local, pattern}, nil
}

func (p emailPattern) matches(address string) bool {
	local, domain, _ := strings.Cut(address, "@")
	return (p.local == one || p.local == local) && p.domain.matches(plainHost(domain))
}

// uriPattern is one URI, or has wildcards.
type uriPattern struct {
	exact      string
	scheme     string
	host, path parts
}

func parseURIPattern(text string) (uriPattern, error) {
	malformed := errors.New("is not a URI in which * is the scheme, a label or a segment, and ** the first label or the last segment")
	if !strings.Contains(text, one) {
		uri, err := url.Parse(text)
		if err != nil || !uri.IsAbs() {
			return uriPattern{}, malformed
		}
		return uriPattern{exact: uri.String()}, nil
	}
	scheme, rest, _ := strings.Cut(text, "://")
	segments := strings.Split(rest, "/")
	host, err := hostPattern(segments[0])
	p := uriPattern{scheme: strings.ToLower(scheme), host: host, path: segments[1:]}
	for i, segment := range p.path {
		if !plainSegment(segment) && segment != one && (segment != oneOrMore || i < len(p.path)-1) {
			return p, malformed
		}
	}
	if err != nil {
		return p, malformed
	}
	return p, nil
}

var unreserved = regexp.MustCompile(`^[\w.~:-]+$`)

// plainSegment rules out whatever a reader of the URI could resolve, decode or split into another.
func plainSegment(segment string) bool {
	return unreserved.MatchString(segment) && segment != "." && segment != ".."
}

func (p uriPattern) matches(uri *url.URL) bool {
	if p.exact != "" {
		return p.exact == uri.String()
	}
	rest, hierarchical := strings.CutPrefix(uri.String(), uri.Scheme+"://")
	segments := strings.Split(rest, "/")
	return hierarchical && (p.scheme == one || p.scheme == uri.Scheme) && p.host.matches(plainHost(segments[0])) &&
		p.path.matches(segments[1:]) && !slices.ContainsFunc(segments[1:], func(s string) bool { return !plainSegment(s) })
}
