// Package names lists the labels, annotations and object names that certlet
// reads and stores. They are its storage format: none may change its meaning.
// The names of the records that certlet stores for itself are in package records.
package names

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// Prefix begins the key of every label and annotation that certlet defines.
const Prefix = "certlet.io/"

// DefaultInstance is the default of --name.
const DefaultInstance = "certlet"

// FieldManager is what the API server records as the writer of certlet's fields. It comes from the user agent.
const FieldManager = "certlet"

// These are on the ConfigMaps that hold certlet's objects.
const (
	KindLabel        = Prefix + "kind"
	ReadyLabel       = Prefix + "ready"
	StatusAnnotation = Prefix + "status"
	SpecKey          = "spec"
	// ObjectName is the annotation that keeps an object's name stable when kustomize renames its ConfigMap.
	ObjectName = Prefix + "name"
	// DerivedFromAnnotation names the Service, Ingress or Gateway that a
	// Certificate stands for. Unlike an owner reference, it survives a restore.
	DerivedFromAnnotation = Prefix + "derived-from"
	// ParentLabelsAnnotation holds the labels of that Service, Ingress or Gateway, for the selectors of ACME solvers.
	// If they were copied as labels, GitOps tools would treat the Certificate as one that they manage.
	ParentLabelsAnnotation = Prefix + "parent-labels"
	// ParentSolverAnnotation holds how that Ingress or Gateway wants HTTP-01 challenges to be routed.
	ParentSolverAnnotation = Prefix + "parent-solver"
)

// Users set these on Services, Ingresses, Gateways and workloads.
const (
	ServingCertAnnotation     = Prefix + "serving-cert-secret"
	IssuerAnnotation          = Prefix + "issuer"
	CertificateSpecAnnotation = Prefix + "certificate-spec"
	ExtraNamesAnnotation      = Prefix + "extra-names"
	RestartAnnotation         = Prefix + "restart-on-renewal"
)

// Users set these on pod templates, for certlet inject.
const (
	IdentityAnnotation = Prefix + "identity"
	// FederatesWithAnnotation lists other trust domains that have the same roots.
	FederatesWithAnnotation = Prefix + "federates-with"
	// ReloadAnnotation says how the sidecar tells the program of a renewal.
	ReloadAnnotation           = Prefix + "reload"
	IdentityFormatsAnnotation  = Prefix + "identity-formats"
	IdentityDurationAnnotation = Prefix + "identity-duration"
)

// Users set these on Secrets.
const (
	AdoptAnnotation   = Prefix + "adopt"
	SendToAnnotation  = Prefix + "send-to"
	PolicyAnnotation  = Prefix + "policy"
	RequestAnnotation = Prefix + "request"
	// ReplacesAnnotation lets the Issuers that it lists name this credential in place of another, once.
	ReplacesAnnotation = Prefix + "replaces"
)

// These are the values of RequestAnnotation. The write that fulfils a request also removes the annotation.
const (
	RequestRenew        = "renew"
	RequestRotate       = "rotate"
	RequestCompromised  = "rotate-compromised"
	RequestDropPrevious = "drop-previous"
)

// certlet sets these on what it writes.
const (
	ManagedLabel = Prefix + "managed"
	// KeysAnnotation says which data keys belong to which object.
	KeysAnnotation = Prefix + "keys"
	// SharedAnnotation marks a Secret that already held other data when certlet first wrote to it.
	SharedAnnotation          = Prefix + "shared"
	CertificateNameAnnotation = Prefix + "certificate-name"
	IssuerNameAnnotation      = Prefix + "issuer-name"
	// SignerAnnotation says what signed the certificate: "selfSigned", "ca:<key ID>", or "<type of Issuer>:<address>".
	SignerAnnotation = Prefix + "signer"
	// FingerprintAnnotation lets certlet notice that someone has replaced the certificate that it wrote.
	FingerprintAnnotation = Prefix + "fingerprint"
	// RenewalInfoAnnotation is when an ACME CA would like the certificate renewed.
	RenewalInfoAnnotation = Prefix + "renewal-info"
	// TemplateAnnotation lists the labels and annotations that came from secretTemplate.
	TemplateAnnotation = Prefix + "template"
	// PolicyFromAnnotation, on an intermediate CA, lists the credentials whose policies it inherits.
	PolicyFromAnnotation = Prefix + "inherits-policy-of"
	// FallbackSinceAnnotation, on an order, is when it went to the fallback Issuer.
	FallbackSinceAnnotation = Prefix + "fallback-since"
	// OrderedAtAnnotation, on an order from another namespace, is when the order began.
	OrderedAtAnnotation = Prefix + "ordered-at"
	// CompromisedAnnotation, on a CA, is the ID of the most recent root key that was declared compromised.
	CompromisedAnnotation = Prefix + "compromised"
	// RestoredAnnotation is set by certlet backup on each Secret or ConfigMap that certlet created. Its value is that
	// resource's name, so that a copy under another name is not taken for certlet's.
	RestoredAnnotation = Prefix + "restored"
	// RestoredPolicyAnnotation is how a backup carries a credential's policy, so that a restore overwrites no live policy.
	RestoredPolicyAnnotation = Prefix + "restored-policy"
	// RestoredKeysAnnotation is how a backup carries KeysAnnotation, so that the keys that were written later keep their owners.
	RestoredKeysAnnotation = Prefix + "restored-keys"
	// CopyOfAnnotation, on a copy of one of certlet's records, names the record into which certlet merges the copy.
	CopyOfAnnotation = Prefix + "copy-of"
	// SuppliedKeyAnnotation marks a CA whose key certlet did not generate, and so must not copy.
	SuppliedKeyAnnotation = Prefix + "supplied-key"
)

// Cluster admins set these on the resources into which certlet injects a CA bundle.
const (
	InjectFromAnnotation          = Prefix + "inject-ca-from"
	InjectFromSecretAnnotation    = InjectFromAnnotation + "-secret"
	InjectFromConfigMapAnnotation = InjectFromAnnotation + "-configmap"
)

// These belong to Kubeconfigs.
const (
	// KubeconfigPrefix begins the names of their ServiceAccounts, Roles and bindings.
	KubeconfigPrefix = "certlet-kubeconfig."
	// KubeconfigAnnotation, on each ServiceAccount, Role and binding, names the Kubeconfig.
	KubeconfigAnnotation = Prefix + "kubeconfig"
	// CredentialAnnotation, on the Secret, has the credential's dates.
	CredentialAnnotation = Prefix + "credential"
)

// certlet sets these on workloads.
const (
	// RunningAnnotation has a hash of each value that the pods were started with.
	RunningAnnotation = Prefix + "running-with"
	// ReplacingAnnotation has a hash of each pod template whose pods a restart has yet to replace.
	ReplacingAnnotation   = Prefix + "replacing"
	RestartedAtAnnotation = Prefix + "restarted-at"
)

// cert-manager sets these on the Secrets that it writes.
const (
	CertManagerPrefix          = "cert-manager.io/"
	CertManagerCertificateName = CertManagerPrefix + "certificate-name"
	CertManagerIssuerName      = CertManagerPrefix + "issuer-name"
)

// These are the data keys that certlet uses besides tls.key and tls.crt.
const (
	CAKey         = "ca.crt"
	HistoryKey    = "history.json"
	StateKey      = "state.json"
	KubeconfigKey = "kubeconfig"
	// PreviousKeysKey has the keys of the roots in HistoryKey, with which their CRLs are signed.
	PreviousKeysKey = "previous.key"
	CRLKey          = "crl.der"
	// PendingKey is the private key of an ACME order.
	PendingKey = "pending.key"
)

// The Service through which HTTP-01 challenges reach certlet is named --name followed by HTTP01Suffix.
const (
	HTTP01Suffix      = "-http01"
	HTTP01Port        = "http01"
	HTTP01ServicePort = 8089
)

// SignerSuffix follows --name in the names of the Service through which tenants and pods reach certlet, and of its Certificate.
const SignerSuffix = "-signer"

// Join returns prefix+name, shortened with a hash if it would be too long for the name of a Kubernetes object.
func Join(prefix, name string) string {
	const limit = 253
	joined := prefix + name
	if len(joined) <= limit {
		return joined
	}

	hash := Hash([]byte(name))
	return strings.TrimRight(joined[:limit-len(hash)-1], ".-") + "-" + hash
}

// Hash is a short digest that fits in a name or a label.
func Hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}
