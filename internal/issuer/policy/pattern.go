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

// parts are the labels of a host from right to left, or the segments of a path. In a pattern, only the last part can be oneOrMore.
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

// matches reports whether the pattern p matches name. A wildcard name matches only if p matches every name that the wildcard
// covers.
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

// covers reports whether the pattern p matches every name that the pattern other matches.
func (p parts) covers(other parts) bool {
	return p.matches(other) && (slices.Contains(p, oneOrMore) || !slices.Contains(other, oneOrMore))
}

func (p parts) literal() bool { return !slices.Contains(p, one) && !slices.Contains(p, oneOrMore) }

// isWildcard reports whether the part at index i is a wildcard that is allowed in that position.
func isWildcard(p parts, i int) bool {
	isLast := i == len(p)-1
	return p[i] == one || (p[i] == oneOrMore && isLast)
}

var errHostPattern = errors.New("is not a DNS name in which * is any whole label, and ** the first")

// hostPattern parses a pattern for host names. It normalizes letter case and punycode in the same way as a Certificate's dnsNames.
func hostPattern(text string) (parts, error) {
	pattern := labels(strings.TrimSuffix(text, "."))
	for i, label := range pattern {
		if isWildcard(pattern, i) {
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

// plainHost returns the labels of text if text is a host name that needs no normalizing except for letter case. Otherwise it returns nil.
func plainHost(text string) parts {
	name, err := spec.DNSName(text)
	if err != nil || !spec.IsWord(text) || name != strings.ToLower(text) {
		return nil
	}
	return labels(name)
}

// textPattern parses a pattern for plain text, such as a field of a subject. A * matches any text, and letter case matters.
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
	partialWildcard := local != one && strings.Contains(local, one)
	if err != nil || !spec.IsWord(local) || partialWildcard {
		return emailPattern{}, errors.New("is not like ops@example.com, *@example.com or *@**.example.com")
	}
	return emailPattern{local, pattern}, nil
}

func (p emailPattern) matches(address string) bool {
	local, domain, _ := strings.Cut(address, "@")
	return (p.local == one || p.local == local) && p.domain.matches(plainHost(domain))
}

// uriPattern is either one exact URI, or a scheme, host and path that may hold wildcards.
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
	if err != nil {
		return uriPattern{}, malformed
	}
	path := parts(segments[1:])
	for i, segment := range path {
		if !plainSegment(segment) && !isWildcard(path, i) {
			return uriPattern{}, malformed
		}
	}
	return uriPattern{scheme: strings.ToLower(scheme), host: host, path: path}, nil
}

var unreserved = regexp.MustCompile(`^[\w.~:-]+$`)

// plainSegment reports whether a path segment can be read in only one way. It rejects any segment that a program could resolve,
// decode or split so that the URI becomes a different URI.
func plainSegment(segment string) bool {
	return unreserved.MatchString(segment) && segment != "." && segment != ".."
}

func (p uriPattern) matches(uri *url.URL) bool {
	if p.exact != "" {
		return p.exact == uri.String()
	}

	rest, hierarchical := strings.CutPrefix(uri.String(), uri.Scheme+"://")
	schemeMatches := p.scheme == one || p.scheme == uri.Scheme
	if !hierarchical || !schemeMatches {
		return false
	}

	segments := strings.Split(rest, "/")
	host, path := segments[0], segments[1:]
	if slices.ContainsFunc(path, not(plainSegment)) {
		return false
	}
	return p.host.matches(plainHost(host)) && p.path.matches(path)
}
