package spec

import (
	"cmp"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-ldap/ldap/v3"

	"github.com/certlet/certlet/internal/pki"
)

// Subject is a distinguished name, but for the common name.
type Subject struct {
	// Organizations are the organizations (O).
	Organizations []string `json:"organizations,omitempty"`
	// OrganizationalUnits are the organizational units (OU).
	OrganizationalUnits []string `json:"organizationalUnits,omitempty"`
	// Countries are the countries (C), such as DE.
	Countries []string `json:"countries,omitempty"`
	// Provinces are the states or provinces (ST).
	Provinces []string `json:"provinces,omitempty"`
	// Localities are the cities (L).
	Localities []string `json:"localities,omitempty"`
	// StreetAddresses are the street addresses.
	StreetAddresses []string `json:"streetAddresses,omitempty"`
	// PostalCodes are the postal codes.
	PostalCodes []string `json:"postalCodes,omitempty"`
	// SerialNumber is the subject's serial number, which is not the certificate's.
	SerialNumber string `json:"serialNumber,omitempty"`
}

// OtherName is an alternative name of any type whose value is text.
type OtherName struct {
	// OID is the name's type, such as 1.3.6.1.4.1.311.20.2.3.
	OID string `json:"oid"`
	// UTF8Value is the name.
	UTF8Value string `json:"utf8Value"`
}

// NameConstraints limit the names that a CA may sign for.
type NameConstraints struct {
	// Critical has clients that do not understand the constraints refuse the CA.
	Critical bool `json:"critical,omitempty"`
	// Permitted is the names that it may sign for, and all below them.
	Permitted Subtrees `json:"permitted,omitzero"`
	// Excluded is the names that it may not sign for, even if they are permitted.
	Excluded Subtrees `json:"excluded,omitzero"`
}

// Subtrees are names and all below them.
type Subtrees struct {
	// DNSDomains are domains of host names.
	DNSDomains []string `json:"dnsDomains,omitempty"`
	// IPRanges are ranges of addresses, such as 10.0.0.0/8.
	IPRanges []string `json:"ipRanges,omitempty"`
	// EmailAddresses are email addresses, or their domains.
	EmailAddresses []string `json:"emailAddresses,omitempty"`
	// URIDomains are domains of the hosts in URIs.
	URIDomains []string `json:"uriDomains,omitempty"`
}

func (s *Subject) name() pkix.Name {
	if s == nil {
		return pkix.Name{}
	}
	return pkix.Name{
		Organization: s.Organizations, OrganizationalUnit: s.OrganizationalUnits, SerialNumber: s.SerialNumber,
		Country: s.Countries, Province: s.Provinces, Locality: s.Localities, StreetAddress: s.StreetAddresses, PostalCode: s.PostalCodes,
	}
}

func (c *Certificate) checkSubject() (err error) {
	if c.LiteralSubject != "" {
		if c.CommonName != "" || len(c.Subject.name().ToRDNSequence()) > 0 {
			return fieldError("literalSubject", "cannot be combined with commonName or subject; put those parts into it")
		}
		c.request.OrderedSubject = true
		c.request.Subject, err = literalSubject(c.LiteralSubject)
		return at("literalSubject", cmp.Or(err, checkPrintable(c.request.Subject)))
	}
	if utf8.RuneCountInString(c.CommonName) > pki.MaxCommonName {
		return fieldError("commonName", "is longer than %d characters; leave it out, and put the name in dnsNames", pki.MaxCommonName)
	}
	name := c.Subject.name()
	name.CommonName = c.CommonName
	for i, country := range name.Country {
		if len(country) != 2 || !IsWord(country) {
			c.warn(index("subject.countries", i), "%q is not a two-letter country code, and strict clients refuse it; write one such as DE",
				truncate(country))
		}
	}
	c.request.Subject = name.ToRDNSequence()
	if strings.ContainsFunc(c.CommonName, unicode.IsControl) {
		return at("commonName", errControl)
	}
	return at("subject", checkPrintable(c.request.Subject))
}

var errControl = errors.New("holds a line break, tab or other control character; remove it")

// checkPrintable refuses what a verifier would show, or compare, as another name.
func checkPrintable(subject pkix.RDNSequence) error {
	for _, attribute := range slices.Concat(subject...) {
		if text, ok := attribute.Value.(string); ok && text == "" {
			return errors.New("a list holds an empty item; remove it")
		} else if strings.ContainsFunc(text, unicode.IsControl) {
			return errControl
		}
	}
	return nil
}

// literalSubject reads RFC 4514, which writes the last name first.
func literalSubject(text string) (pkix.RDNSequence, error) {
	dn, err := ldap.ParseDN(text)
	if err != nil {
		return nil, errors.New("is not a distinguished name such as CN=web,O=Example,C=DE")
	}
	var subject pkix.RDNSequence
	for _, rdn := range slices.Backward(dn.RDNs) {
		var set pkix.RelativeDistinguishedNameSET
		for _, a := range rdn.Attributes {
			dotted, known := pki.AttributeOIDs[strings.ToUpper(a.Type)]
			if !known {
				dotted = a.Type
			}
			oid, err := objectID(dotted)
			if err != nil || a.Value == "" || !utf8.ValidString(a.Value) {
				return nil, errors.New(strconv.Quote(truncate(a.Type)) + " must have a value, " +
					"and be CN, O, OU, C, ST, L, STREET, POSTALCODE, SERIALNUMBER, DC, UID, EMAILADDRESS or a dotted OID")
			}
			attribute := pkix.AttributeTypeAndValue{Type: oid, Value: a.Value}
			// These two are IA5 strings, unlike the rest.
			if (dotted == pki.AttributeOIDs["DC"] || dotted == pki.AttributeOIDs["EMAILADDRESS"]) && IsWord(a.Value) {
				attribute.Value = asn1.RawValue{Tag: asn1.TagIA5String, Bytes: []byte(a.Value)}
			}
			set = append(set, attribute)
		}
		subject = append(subject, set)
	}
	return subject, nil
}

func objectID(text string) (asn1.ObjectIdentifier, error) {
	var oid asn1.ObjectIdentifier
	for part := range strings.SplitSeq(text, ".") {
		arc, err := strconv.ParseUint(part, 10, 31)
		if err != nil {
			return nil, err
		}
		oid = append(oid, int(arc))
	}
	// Some can be written but not read back, so no certificate would ever match.
	der, err := asn1.Marshal(oid)
	if err == nil {
		_, err = asn1.Unmarshal(der, new(asn1.ObjectIdentifier))
	}
	return oid, err
}

func (c *Certificate) checkNames() error {
	count := len(c.DNSNames) + len(c.IPAddresses) + len(c.URIs) + len(c.EmailAddresses) + len(c.OtherNames)
	r := &c.request
	switch {
	case count > maxNames:
		return fieldError("dnsNames", "the certificate has %d names, and the limit is %d; split it", count, maxNames)
	case len(slices.Concat(r.Subject...)) > maxNames:
		return fieldError("subject", "has more than the limit of %d parts", maxNames)
	case count == 0 && len(r.Subject) == 0:
		return fieldError("dnsNames", "the certificate names nothing; give dnsNames, ipAddresses, uris, emailAddresses or commonName")
	}
	var errs [4]error
	r.DNSNames, errs[0] = convertAll("dnsNames", c.DNSNames, altDNSName)
	r.IPAddresses, errs[1] = convertAll("ipAddresses", c.IPAddresses, ipAddress)
	r.URIs, errs[2] = convertAll("uris", c.URIs, uri)
	r.EmailAddresses, errs[3] = convertAll("emailAddresses", c.EmailAddresses, emailAddress)
	for i, name := range c.OtherNames {
		oid, err := objectID(name.OID)
		if err != nil || name.UTF8Value == "" {
			return fieldError(index("otherNames", i), "needs a dotted oid, such as 1.3.6.1.4.1.311.20.2.3, and a utf8Value")
		}
		r.OtherNames = append(r.OtherNames, pki.OtherName{OID: oid, Value: name.UTF8Value})
	}
	if c.IsCA && len(r.Subject) == 0 {
		c.implySubject()
	}
	c.warnOfNames()
	return cmp.Or(errs[:]...)
}

// implySubject names a CA, since RFC 5280 forbids an empty issuer in what it signs.
func (c *Certificate) implySubject() {
	r, name := &c.request, c.SecretName
	if len(r.DNSNames) > 0 {
		name = r.DNSNames[0]
	}
	name = name[:min(len(name), pki.MaxCommonName)]
	r.Subject, r.ImpliedSubject = pkix.Name{CommonName: name}.ToRDNSequence(), true
	c.warn("commonName", "a CA needs a subject, so a new one gets CN=%s; give commonName", name)
}

func (c *Certificate) warnOfNames() {
	for i, name := range c.DNSNames {
		if net.ParseIP(name) != nil {
			c.warn(index("dnsNames", i), "%q is an IP address, which clients look for only in ipAddresses; move it there", name)
		} else if _, err := DNSName(name); err != nil {
			c.warn(index("dnsNames", i), "%q is not a name that most clients match, or that a public CA signs; "+
				"keep to 63 bytes in a label, and * as the whole first label", truncate(name))
		}
	}
}

func (c *Certificate) checkConstraints() error {
	if c.NameConstraints == nil {
		return nil
	}
	if !c.IsCA {
		return fieldError("nameConstraints", "only a CA can have them; set isCA: true, or remove them")
	}
	permitted, permittedErr := c.NameConstraints.Permitted.convert("nameConstraints.permitted", domain)
	excluded, excludedErr := c.NameConstraints.Excluded.convert("nameConstraints.excluded", domainOrAll)
	c.request.Constraints = pki.Constraints{Critical: c.NameConstraints.Critical, Permitted: permitted, Excluded: excluded}
	return cmp.Or(permittedErr, excludedErr)
}

func (s Subtrees) convert(path string, domain func(string) (string, error)) (pki.Subtrees, error) {
	var result pki.Subtrees
	var errs [4]error
	result.DNS, errs[0] = convertAll(child(path, "dnsDomains"), s.DNSDomains, domain)
	result.URIs, errs[1] = convertAll(child(path, "uriDomains"), s.URIDomains, domain)
	result.IPs, errs[2] = convertAll(child(path, "ipRanges"), s.IPRanges, ipRange)
	result.Emails, errs[3] = convertAll(child(path, "emailAddresses"), s.EmailAddresses, func(text string) (string, error) {
		if strings.Contains(text, "@") {
			return emailAddress(text)
		}
		return domain(text)
	})
	return result, cmp.Or(errs[:]...)
}

// domain reads a constraint, in which a leading dot means only the names below.
func domain(text string) (string, error) {
	name, err := DNSName(strings.TrimPrefix(text, "."))
	if err == nil && strings.HasPrefix(name, "*") {
		return "", errors.New("already covers the names below it; remove the *")
	}
	if strings.HasPrefix(text, ".") {
		name = "." + name
	}
	return name, err
}

// domainOrAll also takes "", which stands for every name.
func domainOrAll(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	return domain(text)
}
