package spec

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/miekg/dns"
	"k8s.io/apimachinery/pkg/util/validation"
)

// DNS01 says how to write the TXT record of an ACME challenge.
type DNS01 struct {
	// CNAMEStrategy says whether to write the record where a CNAME at _acme-challenge points. The default is None.
	// One of: None, Follow.
	CNAMEStrategy string      `json:"cnameStrategy,omitempty"`
	RFC2136       *RFC2136    `json:"rfc2136,omitempty"`
	Cloudflare    *Cloudflare `json:"cloudflare,omitempty"`
	Route53       *Route53    `json:"route53,omitempty"`
	// CloudDNS writes the record to Google Cloud DNS.
	CloudDNS *CloudDNS `json:"cloudDNS,omitempty"`
	// AzureDNS writes the record to Azure DNS.
	AzureDNS *AzureDNS `json:"azureDNS,omitempty"`
	// DigitalOcean writes the record to a domain at DigitalOcean.
	DigitalOcean *DigitalOcean `json:"digitalocean,omitempty"`
	AcmeDNS      *AcmeDNS      `json:"acmeDNS,omitempty"`
	Webhook      *Webhook      `json:"webhook,omitempty"`
	ExternalDNS  *ExternalDNS  `json:"externalDNS,omitempty"`
}

func (DNS01) refused() map[string]string {
	return map[string]string{"akamai": "make _acme-challenge a CNAME into a zone at another provider and set cnameStrategy: Follow, " +
		"or use a webhook solver"}
}

// FollowsCNAME reports whether the record is written where _acme-challenge points.
func (d *DNS01) FollowsCNAME() bool { return d.CNAMEStrategy == "Follow" }

// quoted matches each string in JSON that could be the name of a Secret.
var quoted = regexp.MustCompile(`"([a-z0-9][a-z0-9.-]*)"`)

func (d *DNS01) secrets() (all []string) {
	var refs []*KeyRef
	switch {
	case d.RFC2136 != nil:
		refs = []*KeyRef{d.RFC2136.TSIGSecret}
	case d.Cloudflare != nil:
		refs = []*KeyRef{d.Cloudflare.APIKey, d.Cloudflare.APIToken}
	case d.Route53 != nil:
		refs = []*KeyRef{d.Route53.AccessKeyIDRef, d.Route53.SecretAccessKey}
	case d.CloudDNS != nil:
		refs = []*KeyRef{d.CloudDNS.ServiceAccount}
	case d.AzureDNS != nil:
		refs = []*KeyRef{d.AzureDNS.ClientSecret}
	case d.DigitalOcean != nil:
		refs = []*KeyRef{&d.DigitalOcean.Token}
	case d.AcmeDNS != nil:
		refs = []*KeyRef{&d.AcmeDNS.AccountSecret}
	case d.ExternalDNS != nil:
		all = []string{d.ExternalDNS.Secret.Name}
	case d.Webhook != nil:
		// Only the solver knows which of its settings name Secrets, so treat every string in them as the name of a Secret.
		for _, match := range quoted.FindAllSubmatch(d.Webhook.Config, -1) {
			all = append(all, string(match[1]))
		}
	}
	for _, ref := range refs {
		if ref != nil {
			all = append(all, ref.Name)
		}
	}
	return all
}

func (d *DNS01) check(path string) error {
	if err := oneOf(child(path, "cnameStrategy"), &d.CNAMEStrategy, "None", "Follow"); err != nil {
		return err
	}

	providers := count(d.RFC2136 != nil, d.Cloudflare != nil, d.Route53 != nil, d.CloudDNS != nil, d.AzureDNS != nil,
		d.DigitalOcean != nil, d.AcmeDNS != nil, d.Webhook != nil, d.ExternalDNS != nil)
	switch {
	case providers != 1:
		return fieldError(path,
			"give exactly one of rfc2136, cloudflare, route53, cloudDNS, azureDNS, digitalocean, acmeDNS, externalDNS and webhook")
	case d.RFC2136 != nil:
		return d.RFC2136.check(child(path, "rfc2136"))
	case d.Cloudflare != nil:
		return d.Cloudflare.check(child(path, "cloudflare"))
	case d.Route53 != nil:
		return d.Route53.check(child(path, "route53"))
	case d.CloudDNS != nil:
		return d.CloudDNS.check(child(path, "cloudDNS"))
	case d.AzureDNS != nil:
		return d.AzureDNS.check(child(path, "azureDNS"))
	case d.DigitalOcean != nil:
		return d.DigitalOcean.Token.check(child(path, "digitalocean.tokenSecretRef"), "")
	case d.AcmeDNS != nil:
		return d.AcmeDNS.check(child(path, "acmeDNS"))
	case d.ExternalDNS != nil:
		return objectName(child(path, "externalDNS.secretRef.name"), d.ExternalDNS.Secret.Name)
	}
	return d.Webhook.check(child(path, "webhook"))
}

// RFC2136 sends dynamic updates to a name server.
type RFC2136 struct {
	// Nameserver is the name server, as HOST or HOST:PORT. The default port is 53.
	Nameserver string `json:"nameserver"`
	// TSIGSecret is the Secret with the TSIG key, in base64.
	TSIGSecret *KeyRef `json:"tsigSecretSecretRef,omitempty"`
	// TSIGKeyName is the TSIG key's name on the name server.
	TSIGKeyName string `json:"tsigKeyName,omitempty"`
	// TSIGAlgorithm is the TSIG key's algorithm. The default is HMACMD5. One of: HMACMD5, HMACSHA1, HMACSHA256, HMACSHA512.
	TSIGAlgorithm string `json:"tsigAlgorithm,omitempty"`
	// Protocol is how updates are sent. The default is UDP.
	// One of: UDP, TCP.
	Protocol string `json:"protocol,omitempty"`
}

var tsigKeyName = regexp.MustCompile(`^[\w+=/@:-]+(\.[\w+=/@:-]+)*\.?$`)

func isTSIGKeyName(name string) bool {
	_, isDomainName := dns.IsDomainName(name)
	return isDomainName && tsigKeyName.MatchString(name)
}

func (r *RFC2136) check(path string) error {
	if r.Nameserver == "" {
		return fieldError(child(path, "nameserver"), "is required")
	}
	address, err := NameserverAddress(r.Nameserver)
	if err != nil {
		return fieldError(child(path, "nameserver"), "%q %v", truncate(r.Nameserver), err)
	}
	r.Nameserver = address

	r.TSIGSecret = unlessEmpty(r.TSIGSecret)
	if (r.TSIGSecret == nil) != (r.TSIGKeyName == "") {
		return fieldError(path, "give both tsigKeyName and tsigSecretSecretRef, or neither")
	}
	if r.TSIGKeyName != "" && !isTSIGKeyName(r.TSIGKeyName) {
		return fieldError(child(path, "tsigKeyName"),
			"%q is not the name of a key; write it as the name server has it, without quotes", truncate(r.TSIGKeyName))
	}

	// Accept the spelling that name servers use, such as hmac-sha256.
	r.TSIGAlgorithm = strings.ReplaceAll(r.TSIGAlgorithm, "-", "")
	if err := optionalRef(child(path, "tsigSecretSecretRef"), r.TSIGSecret); err != nil {
		return err
	}
	if err := oneOf(child(path, "tsigAlgorithm"), &r.TSIGAlgorithm, "HMACMD5", "HMACSHA1", "HMACSHA256", "HMACSHA512"); err != nil {
		return err
	}
	return oneOf(child(path, "protocol"), &r.Protocol, "UDP", "TCP")
}

// NameserverAddress takes a name server's host, with or without a port, and returns it as host:port. The default port is 53.
func NameserverAddress(text string) (string, error) {
	invalid := errors.New("is not a name server; write it like ns1.example.com, 192.0.2.1:53 or [2001:db8::1]:53")

	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")
	}
	if _, err := netip.ParseAddr(host); err != nil {
		host, err = DNSName(host)
		if err != nil || strings.HasPrefix(host, "*") {
			return "", invalid
		}
	}

	number, err := strconv.ParseUint(cmp.Or(port, "53"), 10, 16)
	if err != nil || number == 0 {
		return "", invalid
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}

// Cloudflare writes the record to Cloudflare. It logs in with an API token, or with the account's email address and global API key.
type Cloudflare struct {
	// Email is the account's email address. It is needed only with a global API key.
	Email string `json:"email,omitempty"`
	// APIKey is the Secret with the account's global API key.
	APIKey *KeyRef `json:"apiKeySecretRef,omitempty"`
	// APIToken is the Secret with an API token.
	APIToken *KeyRef `json:"apiTokenSecretRef,omitempty"`
}

func (c *Cloudflare) check(path string) error {
	switch {
	case count(c.APIKey != nil, c.APIToken != nil) != 1:
		return fieldError(path, "give exactly one of apiTokenSecretRef and apiKeySecretRef")
	case c.APIKey != nil && c.Email == "":
		return fieldError(child(path, "email"), "is required with apiKeySecretRef")
	}
	if err := optionalEmail(child(path, "email"), c.Email); err != nil {
		return err
	}
	if err := optionalRef(child(path, "apiKeySecretRef"), c.APIKey); err != nil {
		return err
	}
	return optionalRef(child(path, "apiTokenSecretRef"), c.APIToken)
}

// Route53 writes the record to Amazon Route 53. It logs in with a ServiceAccount's token or an access key. If you set neither, it uses the
// AWS identity of certlet's pod.
type Route53 struct {
	// AccessKeyID is the ID of an access key.
	AccessKeyID string `json:"accessKeyID,omitempty"`
	// AccessKeyIDRef is a Secret with the access key's ID. Use it instead of accessKeyID.
	AccessKeyIDRef *KeyRef `json:"accessKeyIDSecretRef,omitempty"`
	// SecretAccessKey is the Secret with the secret access key.
	SecretAccessKey *KeyRef `json:"secretAccessKeySecretRef,omitempty"`
	// Role is the ARN of a role to assume.
	Role string `json:"role,omitempty"`
	// HostedZoneID is the zone to write to. By default it is looked up by name.
	HostedZoneID string `json:"hostedZoneID,omitempty"`
	// Region is the AWS region, such as us-east-1.
	Region string `json:"region,omitempty"`
	// Auth assumes the role with a ServiceAccount's token, in place of an access key.
	Auth *Route53Auth `json:"auth,omitempty"`
}

// Route53Auth is a way to assume the role.
type Route53Auth struct {
	// Kubernetes sends a ServiceAccount's token to AWS as a web identity token.
	Kubernetes Route53Kubernetes `json:"kubernetes"`
}

// Route53Kubernetes assumes the role with a ServiceAccount's token.
type Route53Kubernetes struct {
	// ServiceAccountRef is the ServiceAccount that the role trusts.
	ServiceAccountRef Route53TokenRequest `json:"serviceAccountRef"`
}

// Route53TokenRequest names a ServiceAccount, and the audiences of its token.
type Route53TokenRequest struct {
	// Name is the ServiceAccount's name. It must be in --issuer-service-accounts.
	Name string `json:"name"`
	// Audiences are the token's audiences. They replace the default, sts.amazonaws.com.
	Audiences []string `json:"audiences,omitempty"`
}

// ServiceAccount returns the ServiceAccount whose token assumes the role, or nil. As in cert-manager, auth is ignored without a
// role. With a role, auth takes precedence over an access key.
func (r *Route53) ServiceAccount() *Route53TokenRequest {
	if r == nil || r.Auth == nil || r.Role == "" {
		return nil
	}
	return &r.Auth.Kubernetes.ServiceAccountRef
}

func (a *Route53Auth) check(path string) error {
	if a == nil {
		return nil
	}
	path = child(path, "kubernetes.serviceAccountRef")
	account := a.Kubernetes.ServiceAccountRef
	if account.Name == "" {
		return fieldError(child(path, "name"),
			"is required; to use the identity of certlet's pod, remove auth and run with --issuer-ambient-credentials")
	}
	if err := checkAudiences(child(path, "audiences"), account.Audiences); err != nil {
		return err
	}
	return objectName(child(path, "name"), account.Name)
}

var (
	awsID   = regexp.MustCompile(`^\w+$`)
	awsRole = regexp.MustCompile(`^arn:aws[a-z-]*:iam::\d{12}:role/[!-~]+$`)
	// awsRegion is strict because the region becomes part of a host name.
	awsRegion = regexp.MustCompile(`^([a-z]{2}(-[a-z]+)+-\d+|aws-global)$`)
)

func (r *Route53) check(path string) error {
	r.SecretAccessKey = unlessEmpty(r.SecretAccessKey)
	r.HostedZoneID = strings.TrimPrefix(r.HostedZoneID, "/hostedzone/")
	r.Region = strings.ToLower(r.Region)

	hasKeyID := r.AccessKeyID != "" || r.AccessKeyIDRef != nil
	hasSecretKey := r.SecretAccessKey != nil
	switch {
	case r.AccessKeyID != "" && r.AccessKeyIDRef != nil:
		return fieldError(path, "give only one of accessKeyID and accessKeyIDSecretRef")
	case hasKeyID != hasSecretKey:
		return fieldError(path, "give secretAccessKeySecretRef together with accessKeyID or accessKeyIDSecretRef")
	}
	if err := r.Auth.check(child(path, "auth")); err != nil {
		return err
	}
	if err := optionalRef(child(path, "accessKeyIDSecretRef"), r.AccessKeyIDRef); err != nil {
		return err
	}
	if err := optionalRef(child(path, "secretAccessKeySecretRef"), r.SecretAccessKey); err != nil {
		return err
	}
	if err := shapedLike(child(path, "accessKeyID"), r.AccessKeyID, awsID, "AKIAIOSFODNN7EXAMPLE"); err != nil {
		return err
	}
	if err := shapedLike(child(path, "role"), r.Role, awsRole, "arn:aws:iam::123456789012:role/dns"); err != nil {
		return err
	}
	if err := shapedLike(child(path, "hostedZoneID"), r.HostedZoneID, awsID, "Z1D633PJN98FT9"); err != nil {
		return err
	}
	return shapedLike(child(path, "region"), r.Region, awsRegion, "us-east-1")
}

// AcmeDNS writes the record to an acme-dns server. The name _acme-challenge must be a CNAME that points to that server.
type AcmeDNS struct {
	// Host is the server's URL.
	Host string `json:"host"`
	// AccountSecret is the Secret with the accounts, as JSON by domain.
	AccountSecret KeyRef `json:"accountSecretRef"`
}

func (a *AcmeDNS) check(path string) error {
	if _, ok := BaseURL(a.Host); !ok {
		return fieldError(child(path, "host"), "must be a URL such as https://auth.example.com, with no password or query")
	}
	return a.AccountSecret.check(child(path, "accountSecretRef"), "")
}

// ExternalDNS writes the record through a provider that speaks external-dns's webhook protocol.
type ExternalDNS struct {
	// Secret is a Secret whose key "url" has the provider's address, such as http://localhost:8888.
	Secret SecretName `json:"secretRef"`
}

// SecretName names a Secret whose keys are fixed.
type SecretName struct {
	// Name is the name of the resource, which must be in this namespace.
	Name string `json:"name"`
}

// URLRef returns where the provider's URL is kept.
func (e *ExternalDNS) URLRef() KeyRef { return KeyRef{Name: e.Secret.Name, Key: "url"} }

// Webhook calls a solver that was written for cert-manager.
type Webhook struct {
	// GroupName is the solver's API group.
	GroupName string `json:"groupName"`
	// SolverName is the solver's name within its API group.
	SolverName string `json:"solverName"`
	// Config is the solver's own settings, which are passed on as they are.
	Config JSON `json:"config,omitempty"`
}

var solverName = regexp.MustCompile(`^\w[\w.-]*$`)

func (w *Webhook) check(path string) error {
	switch {
	case len(validation.IsDNS1123Subdomain(w.GroupName)) > 0:
		return fieldError(child(path, "groupName"), "must be the solver's API group, such as acme.example.com")
	case w.SolverName == "":
		return fieldError(child(path, "solverName"), "is required")
	}
	return shapedLike(child(path, "solverName"), w.SolverName, solverName, "my-solver")
}
