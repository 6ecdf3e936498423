package pki

// RevocationReason is a reason code of RFC 5280, section 5.3.1.
type RevocationReason int

// RevocationReasons are those that a certificate's holder may give, by OpenSSL's names.
var RevocationReasons = map[string]RevocationReason{
	"unspecified": 0, "keyCompromise": 1, "affiliationChanged": 3, "superseded": 4, "cessationOfOperation": 5,
}
