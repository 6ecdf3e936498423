package objects

import (
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/records"
)

// Kind is the value of the kind label, in its usual spelling.
type Kind string

// The kinds. Unknown stands for any other value.
const (
	Issuer      Kind = "Issuer"
	Certificate Kind = "Certificate"
	Bundle      Kind = "Bundle"
	Kubeconfig  Kind = "Kubeconfig"
	Unknown     Kind = "Unknown"
)

// Kinds lists the kinds that users can write.
var Kinds = []Kind{Issuer, Certificate, Bundle, Kubeconfig}

// ParseKind reads a kind in any letter case.
func ParseKind(text string) Kind {
	if i := slices.IndexFunc(Kinds, func(k Kind) bool { return strings.EqualFold(string(k), text) }); i >= 0 {
		return Kinds[i]
	}
	return Unknown
}

// Controller returns the name of the controller that serves the kind.
func (k Kind) Controller() string {
	if k == Unknown {
		k = Certificate
	}
	return k.plural()
}

func (k Kind) plural() string { return strings.ToLower(string(k)) + "s" }

// ID is how objects refer to each other.
type ID struct {
	Kind Kind
	Name string
}

// BuiltinIssuer is the Issuer of the built-in CA.
var BuiltinIssuer = ID{Issuer, records.BuiltinCA}

// ParseID reads what a user types for an object: Kind/name, the name of its
// ConfigMap, or a bare name, which is of the usual kind.
func ParseID(text string, usual Kind) ID {
	text = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "configmap/")
	if kind, name, ok := strings.Cut(text, "/"); ok {
		kind = strings.TrimSuffix(kind, "s")
		if kind == "cert" {
			return ID{Certificate, name}
		}
		return ID{ParseKind(kind), name}
	}
	for _, kind := range Kinds {
		if name, ok := strings.CutSuffix(text, ID{Kind: kind}.ConfigMapName()); ok {
			return ID{kind, name}
		}
	}
	return ID{usual, text}
}

func (id ID) String() string { return string(id.Kind) + "/" + id.Name }

// ConfigMapName returns the object's name with the kind as a suffix. Its ConfigMap has either this name or the bare name.
func (id ID) ConfigMapName() string { return id.Name + "." + strings.ToLower(string(id.Kind)) }
