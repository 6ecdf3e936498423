package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/pki"
)

// maxWarnings keeps them within a status.
const maxWarnings = 5

// Unwise lists what cert-manager allows too, and what is likely to be a mistake.
func (c *Certificate) Unwise() []string { return c.warnings }

func (c *Certificate) warn(path, format string, args ...any) {
	if len(c.warnings) < maxWarnings {
		c.warnings = append(c.warnings, fieldError(path, format, args...).Error())
	}
}

// VariableWarning names a tool's variable in a field that takes any text, or is "".
func (c *Certificate) VariableWarning() string {
	all := slices.Concat(c.DNSNames, c.URIs, c.EmailAddresses)
	for _, attribute := range c.request.Attributes() {
		all = append(all, attribute.Value)
	}
	if found := documents.Variables(strings.Join(all, "\n")); len(found) > 0 {
		return fmt.Sprintf("the variable %s was never substituted, and is in the certificate as it is; write the value", truncate(found[0]))
	}
	return ""
}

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
