package identities

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/pods"
)

// A pod's certificate is not revoked, so it must be short-lived.
const (
	defaultMaxDuration = 24 * time.Hour
	longestMaxDuration = 30 * 24 * time.Hour
)

// options are the controller's flags.
type options struct {
	trustDomain, issuer   string
	duration, maxDuration time.Duration
}

func (o *options) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.trustDomain, "trust-domain", "", "The SPIFFE trust domain of the pods. The default is <namespace>.<cluster domain>.")
	flags.StringVar(&o.issuer, "identity-issuer", records.BuiltinCA, "The ca Issuer that signs for pods.")

	o.duration = time.Hour
	o.maxDuration = defaultMaxDuration
	flags.Var((*spec.Duration)(&o.duration), "identity-duration", "How long a pod's certificate lasts, unless the pod asks otherwise.")
	flags.Var((*spec.Duration)(&o.maxDuration), "identity-max-duration",
		"The longest that a pod may ask for with "+names.IdentityDurationAnnotation+". At most 720h.")
}

// check normalizes the flags, and returns what is wrong with them.
func (o *options) check() error {
	domain := strings.ToLower(strings.TrimSpace(o.trustDomain))
	domain = strings.TrimPrefix(domain, "spiffe://")
	o.trustDomain = strings.Trim(domain, "/.")
	o.issuer = strings.TrimSpace(o.issuer)

	switch {
	case o.trustDomain != "" && len(validation.IsDNS1123Subdomain(o.trustDomain)) > 0:
		return fmt.Errorf("--trust-domain: %q is not a domain such as shop.example.com", o.trustDomain)
	case len(validation.IsDNS1123Subdomain(o.issuer)) > 0:
		return fmt.Errorf("--identity-issuer: %q is not the name of an Issuer in this namespace", o.issuer)
	case o.maxDuration < pods.MinIdentityDuration || o.maxDuration > longestMaxDuration:
		return fmt.Errorf("--identity-max-duration: %s is not from 1m to 720h", o.maxDuration)
	case o.duration < pods.MinIdentityDuration || o.duration > o.maxDuration:
		return fmt.Errorf("--identity-duration: %s is not from 1m to %s, which is --identity-max-duration", o.duration, o.maxDuration)
	}
	return nil
}

// identities returns which URIs are the pods', and which Issuer signs for them.
func (o *options) identities(namespace, clusterDomain string) issuer.PodIdentities {
	return issuer.PodIdentities{TrustDomain: cmp.Or(o.trustDomain, namespace+"."+clusterDomain), Issuer: o.issuer}
}

// lifetime returns how long an identity lasts. asked is zero if the pod has not asked for a lifetime.
func (o *options) lifetime(asked time.Duration) time.Duration {
	return min(cmp.Or(asked, o.duration), o.maxDuration)
}
