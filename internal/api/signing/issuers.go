package signing

// The operations on an Issuer of the signer's namespace.
const (
	// Describe takes a DescribeRequest, and answers with an Issuer.
	Describe = "describe"
	// Sign takes a SignRequest, and answers with a Certificate.
	Sign = "sign"
	// Revoke takes a RevokeRequest, and answers with an empty object.
	Revoke = "revoke"
)

// IssuerPath is where an operation on an Issuer is served.
func IssuerPath(issuer, operation string) string { return "/v1/issuers/" + issuer + "/" + operation }

// DescribeRequest asks what a tenant must know. A tenant of an earlier release sends an empty one.
type DescribeRequest struct {
	// WantsNews means that the tenant takes an answer with News, even while the Issuer cannot sign.
	WantsNews bool `json:"wantsNews,omitempty"`
	// WantsCRLs asks for News.CRLs. HasCRLs is the Tag of those that the tenant has, which are not sent again.
	WantsCRLs bool   `json:"wantsCRLs,omitempty"`
	HasCRLs   string `json:"hasCRLs,omitempty"`
	// From is the name of the remote Issuer that asks, and Holdings is what that has before this answer.
	From     string    `json:"from,omitempty"`
	Holdings *Holdings `json:"holdings,omitempty"`
}

// Issuer is what a tenant must know before it asks.
type Issuer struct {
	// Signer changes when the CA does.
	Signer string `json:"signer"`
	// CSR is the pki.CSRForm that the Issuer takes.
	CSR string `json:"csr"`
	// Orders means that a certificate takes several requests, all with the same key.
	Orders bool `json:"orders,omitempty"`
	// Roots is PEM, and empty for a public CA.
	Roots string `json:"roots,omitempty"`
	// Compromised is the ID of the most recent root that was marked as compromised.
	Compromised string `json:"compromised,omitempty"`
	// ServerRoots is PEM, with which to verify the listener from now on.
	ServerRoots string `json:"serverRoots"`
	// News is nil if the tenant did not ask for it, or the signer is of an earlier release.
	News *News `json:"news,omitempty"`
}

// News is what the signer's namespace knows of an Issuer's certificates.
type News struct {
	// CannotSign is set while the Issuer cannot sign. Issuer.Signer is then empty, and Issuer.Roots may be.
	CannotSign *Refusal `json:"cannotSign,omitempty"`
	// Chain is PEM: the CA that signs and the CAs above it, if the Issuer is a ca Issuer.
	Chain string `json:"chain,omitempty"`
	// Compromised are the IDs of roots. Revoked are serial numbers, and Leaked the fingerprints of keys.
	Compromised []string `json:"compromised,omitempty"`
	Revoked     []string `json:"revoked,omitempty"`
	Leaked      []string `json:"leaked,omitempty"`
	CRLs        *CRLs    `json:"crls,omitempty"`
}

// CRLs are the revocation lists of an Issuer's CAs, and of the CAs above them.
type CRLs struct {
	// Tag identifies the lists. If it is the request's HasCRLs, they are left out.
	Tag string `json:"tag"`
	// Renewed and Final are DER. A final list is the last of a CA whose key is gone.
	Renewed [][]byte `json:"renewed,omitempty"`
	Final   [][]byte `json:"final,omitempty"`
	// Gaps say which certificates are refused, or will be, for want of a list.
	Gaps []string `json:"gaps,omitempty"`
	// Incomplete is why a list is missing or not renewed. Pending means that it is about to be signed.
	Incomplete *Refusal `json:"incomplete,omitempty"`
	Pending    bool     `json:"pending,omitempty"`
}

// SignRequest asks for a tenant's certificate.
type SignRequest struct {
	// Name is that of the tenant's object, and Service that of the Service that the object was made for, if any.
	Name    string `json:"name"`
	Service string `json:"service,omitempty"`
	// Spec is the spec of a Certificate.
	Spec string `json:"spec"`
	// CSR is DER, and must hold nothing but what Spec implies in the Issuer's form.
	CSR []byte `json:"csr"`
	// Signer is Issuer.Signer as the tenant last fetched it. The signer refuses any other value than the current one,
	// so that no leaf comes from a root that the tenant has yet to publish.
	Signer   string    `json:"signer"`
	Previous *Previous `json:"previous,omitempty"`
}

// Previous is the certificate that is to be replaced.
type Previous struct {
	// Chain is PEM.
	Chain  string `json:"chain"`
	Signer string `json:"signer"`
	// Urgent means that a user has asked for the certificate to be replaced.
	Urgent bool `json:"urgent,omitempty"`
}

// RevokeRequest asks to revoke one of the tenant's certificates.
type RevokeRequest struct {
	// Certificate is DER.
	Certificate []byte `json:"certificate"`
	// Reason is a code of RFC 5280.
	Reason int `json:"reason"`
}

// Reasons of Refusals that a tenant acts on.
const (
	// Narrowed comes with the Spec that a policy allows, for which to make another CSR.
	Narrowed = "Narrowed"
	// SignerChanged is for a SignRequest whose Signer is not the Issuer's.
	SignerChanged = "SignerChanged"
)
