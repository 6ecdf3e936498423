package spec

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/certlet/certlet/internal/pki"
)

// Types of additional output.
const (
	FormatDER          = "DER"
	FormatCombinedPEM  = "CombinedPEM"
	FormatFullChainPEM = "FullChainPEM"
)

// OutputFormat is one more encoding of the key or the certificate in the Secret.
type OutputFormat struct {
	// Type is the format to add. DER adds key.der. CombinedPEM adds tls-combined.pem. FullChainPEM adds tls-full-chain.pem, which includes
	// the root. One of: DER, CombinedPEM, FullChainPEM.
	Type string `json:"type"`
}

// Keystores are the Java and PKCS#12 stores to add to the Secret.
type Keystores struct {
	// PKCS12 adds keystore.p12 and truststore.p12.
	PKCS12 *PKCS12Keystore `json:"pkcs12,omitempty"`
	// JKS adds keystore.jks and truststore.jks.
	JKS *JKSKeystore `json:"jks,omitempty"`
}

// PKCS12Keystore adds keystore.p12 and truststore.p12.
type PKCS12Keystore struct {
	// Create makes certlet write the keystore and the truststore.
	Create bool `json:"create"`
	// Profile is the set of encryption algorithms. The default is Modern2023. If you leave this field out, existing stores that use
	// LegacyRC2 keep it until the next renewal. One of: LegacyDES, LegacyRC2, Modern2023, Modern2026, Passwordless.
	Profile string `json:"profile,omitempty"`
	// Password is the password as plain text. Use it instead of passwordSecretRef.
	Password Verbatim `json:"password,omitempty"`
	// PasswordSecretRef is the Secret with the password.
	PasswordSecretRef *KeyRef `json:"passwordSecretRef,omitempty"`
}

// JKSKeystore adds keystore.jks and truststore.jks.
type JKSKeystore struct {
	// Create makes certlet write the keystore and the truststore.
	Create bool `json:"create"`
	// Alias is the alias of the private key in the keystore. The default is "certificate".
	Alias string `json:"alias,omitempty"`
	// Password is the password as plain text. Use it instead of passwordSecretRef.
	Password Verbatim `json:"password,omitempty"`
	// PasswordSecretRef is the Secret with the password.
	PasswordSecretRef *KeyRef `json:"passwordSecretRef,omitempty"`
}

// rootAlias matches the names under which a Java keystore holds its roots.
var rootAlias = regexp.MustCompile(`(?i)^ca(-\d+)?$`)

func (c *Certificate) checkOutputs() error {
	for i := range c.AdditionalOutputFormats {
		path := index("additionalOutputFormats", i) + ".type"
		format := &c.AdditionalOutputFormats[i].Type
		if *format == "" {
			return fieldError(path, "is required")
		}
		if err := oneOf(path, format, FormatDER, FormatCombinedPEM, FormatFullChainPEM); err != nil {
			return err
		}
	}
	if err := c.checkPKCS12(); err != nil {
		return err
	}
	return c.checkJKS()
}

func (c *Certificate) checkPKCS12() error {
	store := c.Keystores.PKCS12
	if store == nil || !store.Create {
		return nil
	}

	// A missing profile stays empty, since what it means depends on what the Secret holds.
	if store.Profile != "" {
		if err := checkProfile("keystores.pkcs12.profile", &store.Profile); err != nil {
			return err
		}
	}

	store.PasswordSecretRef = unlessEmpty(store.PasswordSecretRef)
	if store.Profile == pki.PasswordlessProfile {
		if store.Password != "" || store.PasswordSecretRef != nil {
			return passwordNotUsed("keystores.pkcs12")
		}
		return nil
	}
	if store.Password == "" && store.PasswordSecretRef == nil {
		return fieldError("keystores.pkcs12", "give one of password and passwordSecretRef, or profile: Passwordless")
	}
	return checkPassword("keystores.pkcs12", store.Password, store.PasswordSecretRef)
}

func (c *Certificate) checkJKS() error {
	store := c.Keystores.JKS
	if store == nil || !store.Create {
		return nil
	}

	store.Alias = cmp.Or(store.Alias, "certificate")
	if rootAlias.MatchString(store.Alias) {
		return fieldError("keystores.jks.alias", "%q is the alias of a root; choose another", store.Alias)
	}

	store.PasswordSecretRef = unlessEmpty(store.PasswordSecretRef)
	return checkPassword("keystores.jks", store.Password, store.PasswordSecretRef)
}

func checkProfile(path string, profile *string) error {
	return oneOf(path, profile, slices.Sorted(maps.Keys(pki.PKCS12Profiles))...)
}

func passwordNotUsed(path string) error {
	return fieldError(path, "the profile Passwordless takes no password; remove the password, or choose another profile")
}

func checkPassword(path string, password Verbatim, ref *KeyRef) error {
	if (password == "") == (ref == nil) {
		return fieldError(path, "give one of password and passwordSecretRef")
	}
	if ref != nil {
		return ref.check(child(path, "passwordSecretRef"), "")
	}
	return nil
}
