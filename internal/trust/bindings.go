package trust

import "time"

// Binding is what an Issuer, or the Secret of a Kubeconfig, was last allowed to use. Whoever writes ConfigMaps can change a
// spec, or delete it and make it again, but cannot change this.
type Binding struct {
	// Subject is in the form Issuer/corp or Secret/ci.
	Subject string    `json:"subject"`
	Since   time.Time `json:"since"`
	// Type is the type of the Issuer, and Credentials are what its spec names, in order.
	Type        string   `json:"type,omitempty"`
	Credentials []string `json:"credentials,omitempty"`
	// Inherited are the other credentials whose policies bound the Issuer.
	Inherited []string `json:"inherited,omitempty"`
	// Server is the server of a Kubeconfig, the mount of a vault Issuer, or what identifies the signer of a remote Issuer.
	Server string `json:"server,omitempty"`
	// UsedConsents has the version of each ServiceAccount whose certlet.io/replaces has been used. certlet removes the
	// annotation from a Secret, but may not write to a ServiceAccount.
	UsedConsents map[string]string `json:"usedConsents,omitempty"`
}

func (b Binding) id() string { return suffixOf(b.Subject) }

func (b Binding) merge(other Binding) Binding {
	if other.Since.After(b.Since) {
		return other
	}
	return b
}

func (b Binding) prune(time.Time) Binding { return b }

func (Binding) topics() []string { return nil }
