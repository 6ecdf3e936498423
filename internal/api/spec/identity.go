package spec

import (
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

// Subject is the parts of a distinguished name other than the common name.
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
	// SerialNumber is the subject's attribute serialNumber. It is not the certificate's serial number.
	SerialNumber string `json:"serialNumber,omitempty"`
}

// OtherName is an alternative name of any type whose value is text.
type OtherName struct {
	// OID is the name's type, such as 1.3.6.1.4.1.311.20.2.3.
	OID string `json:"oid"`
	// UTF8Value is the name's value, as text.
	UTF8Value string `json:"utf8Value"`
}

// NameConstraints are limits on the names that this CA may sign certificates for.
type NameConstraints struct {
	// Critical marks the constraints as critical, so that a client that does not understand them rejects the CA.
	Critical bool `json:"critical,omitempty"`
	// Permitted are the names that the CA may sign for, including all names below them.
	Permitted Subtrees `json:"permitted,omitzero"`
	// Excluded are the names that the CA may not sign for, even if they are permitted.
	Excluded Subtrees `json:"excluded,omitzero"`
}

// Subtrees are names and all below them.
type Subtrees struct {
	// DNSDomains are DNS domains, such as example.com.
	DNSDomains []string `json:"dnsDomains,omitempty"`
	// IPRanges are ranges of addresses, such as 10.0.0.0/8.
	IPRanges []string `json:"ipRanges,omitempty"`
	// EmailAddresses are email addresses, or their domains.
	EmailAddresses []string `json:"emailAddresses,omitempty"`
	// URIDomains are the domains that the host in a URI is matched against.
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

func (c *Certificate) checkSubject() error {
	if c.LiteralSubject != "" {
		return c.checkLiteralSubject()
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

func (c *Certificate) checkLiteralSubject() error {
	const path = "literalSubject"
	if c.CommonName != "" || len(c.Subject.name().ToRDNSequence()) > 0 {
		return fieldError(path, "cannot be combined with commonName or subject; put those parts into it")
	}
	subject, err := literalSubject(c.LiteralSubject)
	if err != nil {
		return at(path, err)
	}
	c.request.Subject = subject
	c.request.OrderedSubject = true
	return at(path, checkPrintable(subject))
}

var errControl = errors.New("holds a line break, tab or other control character; remove it")

// checkPrintable refuses empty values and control characters, which could make a verifier show or compare the subject as another
// name.
func checkPrintable(subject pkix.RDNSequence) error {
	for _, attribute := range slices.Concat(subject...) {
		text, isText := attribute.Value.(string)
		if isText && text == "" {
			return errors.New("a list holds an empty item; remove it")
		}
		if strings.ContainsFunc(text, unicode.IsControl) {
			return errControl
		}
	}
	return nil
}

// literalSubject parses a distinguished name in the form of RFC 4514, which lists the parts in the reverse of their order in DER.
func literalSubject(text string) (pkix.RDNSequence, error) {
	dn, err := ldap.ParseDN(text)
	if err != nil {
		return nil, errors.New("is not a distinguished name such as CN=web,O=Example,C=DE")
	}
	var subject pkix.RDNSequence
	for _, rdn := range slices.Backward(dn.RDNs) {
		var set pkix.RelativeDistinguishedNameSET
		for _, a := range rdn.Attributes {
			attribute, err := subjectAttribute(a.Type, a.Value)
			if err != nil {
				return nil, err
			}
			set = append(set, attribute)
		}
		subject = append(subject, set)
	}
	return subject, nil
}

// subjectAttribute returns one attribute of a subject. The name is a short name such as CN, or a dotted OID.
func subjectAttribute(name, value string) (pkix.AttributeTypeAndValue, error) {
	dotted, known := pki.AttributeOIDs[strings.ToUpper(name)]
	if !known {
		dotted = name
	}
	oid, err := objectID(dotted)
	if err != nil || value == "" || !utf8.ValidString(value) {
		return pkix.AttributeTypeAndValue{}, errors.New(strconv.Quote(truncate(name)) + " must have a value, " +
			"and be CN, O, OU, C, ST, L, STREET, POSTALCODE, SERIALNUMBER, DC, UID, EMAILADDRESS or a dotted OID")
	}

	attribute := pkix.AttributeTypeAndValue{Type: oid, Value: value}
	// Unlike the other attributes, DC and EMAILADDRESS have the ASN.1 type IA5String.
	isIA5 := dotted == pki.AttributeOIDs["DC"] || dotted == pki.AttributeOIDs["EMAILADDRESS"]
	if isIA5 && IsWord(value) {
		attribute.Value = asn1.RawValue{Tag: asn1.TagIA5String, Bytes: []byte(value)}
	}
	return attribute, nil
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

	// encoding/asn1 can write some OIDs that it cannot read back. No certificate would ever match a spec with such an OID.
	der, err := asn1.Marshal(oid)
	if err != nil {
		return nil, err
	}
	if _, err := asn1.Unmarshal(der, new(asn1.ObjectIdentifier)); err != nil {
		return nil, err
	}
	return oid, nil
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

	if err := c.convertAltNames(); err != nil {
		return err
	}
	if c.IsCA && len(r.Subject) == 0 {
		c.implySubject()
	}
	c.warnOfNames()
	return nil
}

// convertAltNames parses the alternative names into the request.
func (c *Certificate) convertAltNames() (err error) {
	r := &c.request
	for i, name := range c.OtherNames {
		oid, err := objectID(name.OID)
		if err != nil || name.UTF8Value == "" {
			return fieldError(index("otherNames", i), "needs a dotted oid, such as 1.3.6.1.4.1.311.20.2.3, and a utf8Value")
		}
		r.OtherNames = append(r.OtherNames, pki.OtherName{OID: oid, Value: name.UTF8Value})
	}

	if r.DNSNames, err = convertAll("dnsNames", c.DNSNames, altDNSName); err != nil {
		return err
	}
	if r.IPAddresses, err = convertAll("ipAddresses", c.IPAddresses, ipAddress); err != nil {
		return err
	}
	if r.URIs, err = convertAll("uris", c.URIs, uri); err != nil {
		return err
	}
	r.EmailAddresses, err = convertAll("emailAddresses", c.EmailAddresses, emailAddress)
	return err
}

// implySubject gives a subject to a CA that has none. The subject becomes the issuer name of every certificate that the CA signs,
// and RFC 5280 forbids an empty issuer name.
func (c *Certificate) implySubject() {
	r := &c.request
	name := c.SecretName
	if len(r.DNSNames) > 0 {
		name = r.DNSNames[0]
	}
	name = name[:min(len(name), pki.MaxCommonName)]
	r.Subject = pkix.Name{CommonName: name}.ToRDNSequence()
	r.ImpliedSubject = true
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

	permitted, err := c.NameConstraints.Permitted.convert("nameConstraints.permitted", domain)
	if err != nil {
		return err
	}
	excluded, err := c.NameConstraints.Excluded.convert("nameConstraints.excluded", domainOrAll)
	if err != nil {
		return err
	}
	c.request.Constraints = pki.Constraints{Critical: c.NameConstraints.Critical, Permitted: permitted, Excluded: excluded}
	return nil
}

func (s Subtrees) convert(path string, domain func(string) (string, error)) (pki.Subtrees, error) {
	emailOrDomain := func(text string) (string, error) {
		if strings.Contains(text, "@") {
			return emailAddress(text)
		}
		return domain(text)
	}

	var result pki.Subtrees
	var err error
	if result.DNS, err = convertAll(child(path, "dnsDomains"), s.DNSDomains, domain); err != nil {
		return pki.Subtrees{}, err
	}
	if result.URIs, err = convertAll(child(path, "uriDomains"), s.URIDomains, domain); err != nil {
		return pki.Subtrees{}, err
	}
	if result.IPs, err = convertAll(child(path, "ipRanges"), s.IPRanges, ipRange); err != nil {
		return pki.Subtrees{}, err
	}
	if result.Emails, err = convertAll(child(path, "emailAddresses"), s.EmailAddresses, emailOrDomain); err != nil {
		return pki.Subtrees{}, err
	}
	return result, nil
}

// domain parses the domain of a name constraint. A leading dot means the names below the domain, and not the domain itself.
func domain(text string) (string, error) {
	bare, onlyBelow := strings.CutPrefix(text, ".")
	name, err := DNSName(bare)
	if err != nil {
		return "", err
	}
	if strings.HasPrefix(name, "*") {
		return "", errors.New("already covers the names below it; remove the *")
	}
	if onlyBelow {
		return "." + name, nil
	}
	return name, nil
}

// domainOrAll is like domain, but also accepts "", which stands for every name.
func domainOrAll(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	return domain(text)
}
