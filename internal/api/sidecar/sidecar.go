// Package sidecar is what certlet inject, the daemon and certlet-agent must agree on about a pod's sidecar.
// certlet-agent imports it, so it knows nothing of Kubernetes.
package sidecar

import (
	"fmt"
	"strings"
	"unicode"
)

const (
	// Container is the name of the sidecar among a pod's init containers.
	Container = "certlet-agent"
	// IdentityVolume is the name of the volume that holds the identity's files.
	IdentityVolume = "certlet-identity"
	// SignalMark is a mount point that only the container to be signalled has. The sidecar finds that container's processes by it,
	// since the kernel shows anyone a process's mounts, and programs such as nginx overwrite their arguments and environment.
	SignalMark = "/var/run/certlet-reload"
	// StorePassword opens keystore.p12 and truststore.p12. Java needs one, and it is the files' mode that protects the key.
	StorePassword = "changeit"
)

// Formats are the files that the sidecar writes besides PEM.
type Formats struct{ PKCS12 bool }

// ParseFormats reads a list such as that in the annotation certlet.io/identity-formats.
func ParseFormats(text string) (Formats, error) {
	var formats Formats
	for _, name := range SplitList(text) {
		switch name {
		case "pem":
		case "pkcs12", "pkcs#12", "p12":
			formats.PKCS12 = true
		default:
			return Formats{}, fmt.Errorf("%.40q is not a format; write pkcs12, which Java reads too", name)
		}
	}
	return formats, nil
}

// SplitList returns the entries of an annotation's list, in lower case. Commas or spaces separate them.
func SplitList(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
