package spec

import (
	"fmt"

	"github.com/certlet/certlet/internal/pki"
)

// Warning says what the user should know about a spec that is valid, or is "".
func (c *Certificate) Warning() string {
	if !c.defaultPKCS12 {
		return ""
	}
	return "keystore.p12 and truststore.p12 use RC2-40, which OpenSSL 3 cannot read; under keystores.pkcs12 set profile: Modern2023, " +
		"or profile: LegacyRC2 to keep them as they are"
}

// Warning names what certlet cannot use of caBundle, or is "".
func (a *ACME) Warning() string { return caBundleWarning("acme.caBundle", a.CABundle) }

// Warning names what kubectl cannot use of caBundle, or is "".
func (k *Kubeconfig) Warning() string { return caBundleWarning("caBundle", k.CABundle) }

func caBundleWarning(path, text string) string {
	// An error has made the spec invalid, unless there is no text.
	roots, _ := parseCABundle(text)
	if notes := roots.Notes(); len(notes) > 0 {
		return fmt.Sprintf("in %s, %s; remove or replace what is named", path, pki.Summary(notes))
	}
	return ""
}
