package spec

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/mail"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/net/idna"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/certlet/certlet/internal/names"
)

// Duration is a Go duration that may begin with days: 90d, 1d12h, 2160h.
type Duration time.Duration

const (
	day         = 24 * time.Hour
	maxDuration = 100 * 366 * day
)

var leadingDays = regexp.MustCompile(`^(\d{1,6}(?:\.\d+)?)d`)

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	rest := strings.ToLower(strings.Join(strings.Fields(string(text)), ""))
	if strings.Contains(string(text), "M") && !strings.ContainsAny(rest, "dh") {
		return fmt.Errorf("%q could be months or minutes; write days (90d) or minutes (90m)", clip(string(text)))
	}
	var days float64
	if match := leadingDays.FindStringSubmatch(rest); match != nil {
		days, _ = strconv.ParseFloat(match[1], 64)
		rest = cmp.Or(rest[len(match[0]):], "0")
	}
	parsed, err := time.ParseDuration(rest)
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a length of time; write it like 90d, 2160h or 1h30m", clip(string(text)))
	}
	total := days*float64(day) + float64(parsed)
	if total > float64(maxDuration) {
		return errors.New("is longer than the limit of 100 years")
	}
	*d = Duration(time.Duration(days*float64(day)) + parsed)
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// Verbatim is text in which spaces count, such as a password.
type Verbatim string

// UnmarshalText implements encoding.TextUnmarshaler.
func (v *Verbatim) UnmarshalText(text []byte) error {
	*v = Verbatim(text)
	return nil
}

// KeyRef names a key of a Secret or ConfigMap in the namespace.
type KeyRef struct {
	Name string `json:"name"`
	Key  string `json:"key,omitempty"`
}

// check requires a name, and a key unless there is a default.
func (r *KeyRef) check(path, defaultKey string) error {
	r.Key = cmp.Or(r.Key, defaultKey)
	return firstError(objectName(child(path, "name"), r.Name), dataKey(child(path, "key"), r.Key))
}

// IssuerRef names an Issuer. Left out, it is the built-in CA.
type IssuerRef struct {
	Name  string `json:"name,omitempty"`
	Kind  string `json:"kind,omitempty"`
	Group string `json:"group,omitempty"`
}

func (r *IssuerRef) check(path string) error {
	if strings.EqualFold(r.Kind, "ClusterIssuer") {
		return fieldError(child(path, "kind"), "certlet serves one namespace and has no ClusterIssuer; make an Issuer in this namespace, and remove kind")
	}
	if *r == (IssuerRef{}) {
		r.Name = names.BuiltinCA
	}
	return firstError(
		oneOf(child(path, "kind"), &r.Kind, "Issuer"),
		oneOf(child(path, "group"), &r.Group, "certlet.io", "cert-manager.io"),
		objectName(child(path, "name"), r.Name))
}

func objectName(path, name string) error {
	if name == "" {
		return fieldError(path, "is required")
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fieldError(path, "%q is not the name of an object in this namespace; use lower-case letters, digits, '-' and '.'", clip(name))
	}
	return nil
}

// targetSecret checks the name of a Secret that certlet is asked to write.
func targetSecret(path, name string) error {
	if names.Reserved(name) {
		return fieldError(path, "certlet keeps the name %q for its own CA and records; choose another", name)
	}
	return objectName(path, name)
}

func dataKey(path, key string) error {
	if key == "" {
		return fieldError(path, "is required")
	}
	if len(validation.IsConfigMapKey(key)) > 0 {
		return fieldError(path, "%q is not a valid key; use letters, digits, '-', '_' and '.'", clip(key))
	}
	return nil
}

var (
	hostnames = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.VerifyDNSLength(true), idna.StrictDomainName(false), idna.CheckHyphens(false))
	hostname  = regexp.MustCompile(`^[a-z0-9_]([a-z0-9_-]*[a-z0-9_])?(\.[a-z0-9_]([a-z0-9_-]*[a-z0-9_])?)*$`)

	errLongName = errors.New("is longer than the limit of 253 bytes for a DNS name")
)

// DNSName returns a host name or wildcard in lower case and punycode, without a final dot.
func DNSName(text string) (string, error) {
	name, wildcard := strings.CutPrefix(strings.TrimSuffix(text, "."), "*.")
	if net.ParseIP(name) != nil {
		return "", errors.New("is an IP address, not a DNS name")
	}
	// Punycode takes quadratic time, and a character takes at most four bytes.
	if len(name) > utf8.UTFMax*validation.DNS1123SubdomainMaxLength {
		return "", errLongName
	}
	name, err := hostnames.ToASCII(name)
	if err != nil || !hostname.MatchString(name) {
		return "", errors.New("is not a DNS name: give one name to an item, with no scheme or port, at most 63 bytes to a label, and * only as the whole first label")
	}
	if wildcard {
		name = "*." + name
	}
	if len(name) > validation.DNS1123SubdomainMaxLength {
		return "", errLongName
	}
	return name, nil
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

func printableASCII(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

func uri(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || !u.IsAbs() || !printableASCII(text) {
		return nil, errors.New("is not an absolute URI in ASCII, such as spiffe://example.org/web")
	}
	return u, nil
}

func emailAddress(text string) (string, error) {
	address, err := mail.ParseAddress(text)
	if err != nil || address.Address != text || !printableASCII(text) {
		return "", errors.New("is not a plain email address in ASCII")
	}
	return text, nil
}

func checkURIs(path string, values []string) error {
	_, err := convertAll(path, values, uri)
	return err
}
