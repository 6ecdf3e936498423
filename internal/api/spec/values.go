package spec

import (
	"crypto/x509"
	"encoding/base64"
	"errors"
	"net"
	"net/mail"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/certlet/certlet/internal/pki"
)

// Verbatim is text in which spaces count, such as a password.
type Verbatim string

// UnmarshalText implements encoding.TextUnmarshaler.
func (v *Verbatim) UnmarshalText(text []byte) error {
	*v = Verbatim(text)
	return nil
}

var (
	hostnames = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.VerifyDNSLength(true),
		idna.StrictDomainName(false), idna.CheckHyphens(false))
	hostname = regexp.MustCompile(`^[a-z0-9_]([a-z0-9_-]*[a-z0-9_])?(\.[a-z0-9_]([a-z0-9_-]*[a-z0-9_])?)*$`)

	errLongName = errors.New("is longer than the limit of 253 bytes for a DNS name")
)

// DNSName returns a host name or wildcard in lower case and punycode, without a final dot.
func DNSName(text string) (string, error) {
	name, wildcard := strings.CutPrefix(strings.TrimSuffix(text, "."), "*.")
	if net.ParseIP(name) != nil {
		return "", errors.New("is an IP address, not a DNS name")
	}
	// Refuse a huge name before converting it, because punycode takes quadratic time. In UTF-8 a character is at most four bytes.
	if len(name) > utf8.UTFMax*validation.DNS1123SubdomainMaxLength {
		return "", errLongName
	}
	name, err := hostnames.ToASCII(name)
	if err != nil || !hostname.MatchString(name) {
		return "", errors.New("is not a DNS name: give one name to an item, with no scheme or port, " +
			"at most 63 bytes to a label, and * only as the whole first label")
	}
	if wildcard {
		name = "*." + name
	}
	if len(name) > validation.DNS1123SubdomainMaxLength {
		return "", errLongName
	}
	return name, nil
}

// looseHostname matches the characters of a host name or wildcard, in any order.
var looseHostname = regexp.MustCompile(`^[\w*.-]*[\w*][\w*.-]*$`)

// altDNSName is like DNSName, but for a certificate's dnsNames. There cert-manager also allows an IP address, or a * anywhere.
func altDNSName(text string) (string, error) {
	name, err := DNSName(text)
	if err == nil {
		return name, nil
	}
	if len(text) > validation.DNS1123SubdomainMaxLength {
		return "", err
	}
	if looseHostname.MatchString(text) || net.ParseIP(text) != nil {
		return strings.ToLower(text), nil
	}
	return "", err
}

func ipAddress(text string) (net.IP, error) {
	if ip := net.ParseIP(text); ip != nil {
		return ip, nil
	}
	return nil, errors.New("is not an IP address")
}

func ipRange(text string) (*net.IPNet, error) {
	if _, network, err := net.ParseCIDR(text); err == nil {
		return network, nil
	}
	return nil, errors.New("is not an address range such as 10.0.0.0/8")
}

// IsWord reports whether text is printable ASCII, with no space, and not empty.
func IsWord(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

func uri(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || !u.IsAbs() || !IsWord(text) {
		return nil, errors.New("is not an absolute URI in ASCII, such as spiffe://example.org/web")
	}
	return u, nil
}

func emailAddress(text string) (string, error) {
	address, err := mail.ParseAddress(text)
	if err != nil || address.Address != text || !IsWord(text) {
		return "", errors.New("is not a plain email address in ASCII")
	}
	return text, nil
}

func optionalEmail(path, text string) error {
	if text == "" {
		return nil
	}
	if _, err := emailAddress(text); err != nil {
		return fieldError(path, "%q %v", truncate(text), err)
	}
	return nil
}

// BaseURL parses the URL of a server's API. It must be http or https, and have a host but no user, query or fragment.
func BaseURL(text string) (*url.URL, bool) {
	u, err := uri(text)
	if err != nil {
		return nil, false
	}
	isHTTP := u.Scheme == "https" || u.Scheme == "http"
	hasExtras := u.User != nil || strings.ContainsAny(text, "?#")
	return u, isHTTP && u.Hostname() != "" && !hasExtras
}

func checkURIs(path string, values []string) error {
	_, err := convertAll(path, values, uri)
	return err
}

func httpsHost(path, text, example string) (string, error) {
	u, err := uri(text)
	if err == nil && u.User != nil {
		return "", fieldError(path, "holds a user name or password; remove it")
	}
	if err != nil || u.Scheme != "https" || u.Hostname() == "" {
		return "", fieldError(path, "must be an https URL, such as %s", example)
	}
	return strings.ToLower(u.Hostname()), nil
}

// caBundle parses roots that a Go program will use, either certlet or kubectl. Go must be able to parse at least one of them.
func caBundle(path, text string) ([]*x509.Certificate, error) {
	if text == "" {
		return nil, nil
	}
	roots, err := parseCABundle(text)
	if err != nil {
		return nil, at(path, err)
	}
	return roots.Certificates, at(path, roots.CheckUsable())
}

// parseCABundle reads PEM, or PEM in base64 as Kubernetes objects have it.
func parseCABundle(text string) (pki.Roots, error) {
	pem, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		pem = []byte(text)
	}
	return pki.ParseRoots(pem)
}

// checkAudiences checks the audiences of a ServiceAccount's token. Each must be able to stand in the list certlet.io/send-to.
func checkAudiences(path string, audiences []string) error {
	for i, audience := range audiences {
		if !IsWord(audience) || strings.Contains(audience, ",") {
			return fieldError(index(path, i), "must be ASCII with no space or comma")
		}
	}
	return nil
}
