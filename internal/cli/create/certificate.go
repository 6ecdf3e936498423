package create

import (
	"errors"
	"slices"

	"github.com/spf13/pflag"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/cli/help"
)

// Certificate is the Form of a Certificate.
type Certificate struct{ fields fields }

// AddFlags implements Form.
func (c *Certificate) AddFlags(flags *pflag.FlagSet) {
	f := &c.fields
	f.flags = flags
	f.text("secret-name", "secretName", "The Secret that gets tls.key, tls.crt and ca.crt. The default is NAME-tls.")
	f.text("issuer", "issuerRef.name", "The Issuer that signs. The default is the built-in CA, certlet-ca.")
	f.text("fallback-issuer", "fallbackIssuerRef.name", "An Issuer that signs when the first is failing.")
	f.text("duration", "duration", "The lifetime, such as 30d or 12h. The default is 90d.")
	f.text("renew-before", "renewBefore", "How long before expiry to renew. The default is a third of the lifetime.")
	f.list("usages", "usages", "What the key may be used for, such as 'server auth,client auth'.")
	f.toggle("is-ca", "isCA", "Make it a CA. For a CA together with its Issuer, use certlet create issuer.")
	help.Group(flags, "Flags for the certificate")

	f.list("dns-names", "dnsNames", "The host names, with commas between them. Put a wildcard in quotes.")
	f.list("ip-addresses", "ipAddresses", "The IPv4 and IPv6 addresses.")
	f.list("uris", "uris", "The URIs, such as a SPIFFE ID.")
	f.list("email-addresses", "emailAddresses", "The email addresses.")
	f.text("common-name", "commonName", "The subject's common name. TLS clients ignore it; PostgreSQL takes it for the user.")
	f.repeated("organizations", "subject.organizations", "An organization in the subject.")
	f.repeated("organizational-units", "subject.organizationalUnits", "An organizational unit in the subject.")
	help.Group(flags, "Flags for its names, of which it needs at least one")

	f.text("private-key-algorithm", "privateKey.algorithm", "RSA, ECDSA or Ed25519. The default is RSA.")
	f.number("private-key-size", "privateKey.size", "The number of bits. The default is 2048 for RSA, and 256 for ECDSA.")
	f.text("private-key-encoding", "privateKey.encoding", "PKCS1 or PKCS8. The default is PKCS1.")
	f.text("private-key-rotation-policy", "privateKey.rotationPolicy", "Always or Never: whether a renewal makes a new key.")
	c.addOutputFlags()
	help.Group(flags, "Flags for the key, and for more files in the Secret")
}

func (c *Certificate) addOutputFlags() {
	f := &c.fields
	formats := f.flags.StringSlice("additional-output-formats", nil, "Any of DER, CombinedPEM and FullChainPEM.")
	f.declare("additional-output-formats", "additionalOutputFormats", func() (documents.Node, error) {
		var items []documents.Node
		for _, format := range trimmed(*formats) {
			items = append(items, with("type", documents.Text(format)))
		}
		return documents.List(items...), nil
	})

	f.text("pkcs12-profile", "keystores.pkcs12.profile", "The algorithms of keystore.p12 and truststore.p12. Passwordless needs no password.")
	f.reference("pkcs12-password-secret", "keystores.pkcs12.passwordSecretRef",
		"Add keystore.p12 and truststore.p12, with the password in this `SECRET/KEY`.")
	f.reference("jks-password-secret", "keystores.jks.passwordSecretRef",
		"Add keystore.jks and truststore.jks, with the password in this `SECRET/KEY`.")
}

// Plan implements Form.
func (c *Certificate) Plan(name string) (*Plan, error) {
	given := c.fields.flags.Changed
	if !slices.ContainsFunc([]string{"dns-names", "ip-addresses", "uris", "email-addresses", "common-name"}, given) {
		return nil, errors.New("give the names to certify, such as --dns-names=web.example.com. For a Service, certlet finds them itself: " +
			"kubectl annotate service SERVICE certlet.io/serving-cert-secret=SECRET")
	}

	specification := with("secretName", documents.Text(withSuffix(name, "-tls")))
	if given("pkcs12-profile") || given("pkcs12-password-secret") {
		specification.SetPath("keystores.pkcs12.create", documents.Scalar(true))
	}
	if given("jks-password-secret") {
		specification.SetPath("keystores.jks.create", documents.Scalar(true))
	}

	p := &Plan{ID: objects.ID{Kind: objects.Certificate, Name: name}}
	obj, err := p.add(p.ID, specification, &c.fields)
	if err != nil {
		return nil, err
	}
	p.Next = []string{"certlet inspect secret/" + obj.Certificate.SecretName}
	return p, nil
}
