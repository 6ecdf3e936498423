// Package ambient guards the cloud identity of certlet's own pod. No Secret or ServiceAccount holds that
// credential, so flags take the place of the annotation certlet.io/send-to.
package ambient

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// Options are the values of the --issuer-ambient flags.
type Options struct {
	enabled bool
	sendTo  []string
}

// AddFlags declares the flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&o.enabled, "issuer-ambient-credentials", false, "Let Issuers use the cloud credentials of certlet's pod.")
	flags.StringSliceVar(&o.sendTo, "issuer-ambient-send-to", nil,
		"The Vault servers at which Issuers may log in with the pod's cloud credentials, in the format of certlet.io/send-to.")
}

// Enabled reports whether Issuers may use the identity with the cloud that it belongs to.
func (o Options) Enabled() bool { return o.enabled }

// CheckSendTo returns a Problem unless a proof of the identity may be sent to a server. The entries are what a
// certlet.io/send-to annotation would have to list for that server.
func (o Options) CheckSendTo(entries []string) error {
	listed := strings.Fields(strings.Join(o.sendTo, " "))
	missing := storage.Unlisted(listed, entries)
	flag := diag.ShellQuote("--issuer-ambient-send-to=" + strings.Join(slices.Concat(listed, missing), ","))
	switch {
	case !o.enabled:
		return controllers.Problemf("NoCredential", "the login has no serviceAccountRef; give one, or run certlet with "+
			"--issuer-ambient-credentials %s to use its pod's identity", flag)
	case len(missing) > 0:
		return controllers.Problemf("CredentialNotAllowed",
			"the identity of certlet's pod is not meant for %s; if it should be, run certlet with %s", strings.Join(missing, " with "), flag)
	}
	return nil
}
