// Package create makes certlet's objects from flags. Each kind has a Form, which turns its flags into a Plan with no cluster.
// It writes only the fields that the user gave, so that the rest keep following the daemon's defaults.
package create

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
)

// Form is the flags of one kind.
type Form interface {
	AddFlags(*pflag.FlagSet)
	// Plan checks the parsed flags with the daemon's parsers.
	Plan(name string) (*Plan, error)
}

// Plan is what one command writes.
type Plan struct {
	// ID is the object that the user asked for.
	ID objects.ID
	// Warnings are about values that the daemon accepts, but that are probably mistakes.
	Warnings []string
	// Next suggests what to do once the object is Ready.
	Next []string

	// guard is an empty Secret with a policy, or nil. It is written first, so that no key is ever in it without the policy.
	guard *corev1.Secret
	// configMaps are in the order in which they are written, which ends with ID's.
	configMaps []*corev1.ConfigMap
}

// Manifests returns what the Plan writes, in order. The namespace may be "".
func (p *Plan) Manifests(namespace string) []runtime.Object {
	var all []runtime.Object
	if p.guard != nil {
		secret := p.guard.DeepCopy()
		secret.Namespace = namespace
		all = append(all, secret)
	}
	for _, cm := range p.configMaps {
		cm = cm.DeepCopy()
		cm.Namespace = namespace
		all = append(all, cm)
	}
	return all
}

// add appends an object, and returns it as the daemon would read it. An error in its spec names the flag in fields that caused it.
func (p *Plan) add(id objects.ID, specification documents.Node, fields *fields) (*objects.Object, error) {
	if len(validation.IsDNS1123Subdomain(id.ConfigMapName())) > 0 {
		return nil, fmt.Errorf("%.80q cannot name an object; use at most 240 lower-case letters, digits, '-' and '.'", p.ID.Name)
	}
	if err := fields.writeTo(specification); err != nil {
		return nil, err
	}
	text, err := render(specification)
	if err != nil {
		return nil, err
	}
	if err := objects.CheckSpec(id.Kind, text); err != nil {
		return nil, fields.blame(err)
	}

	cm := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: id.ConfigMapName(), Labels: map[string]string{names.KindLabel: string(id.Kind)}},
		Data:       map[string]string{names.SpecKey: text},
	}
	obj := objects.FromConfigMap(cm)
	if obj.Certificate != nil {
		p.Warnings = append(p.Warnings, obj.Certificate.Unwise()...)
	}
	p.configMaps = append(p.configMaps, cm)
	return obj, nil
}

func render(value documents.Node) (string, error) {
	var text strings.Builder
	err := documents.Write(&text, value)
	return text.String(), err
}

// withSuffix returns the default name of an object's Secret.
func withSuffix(name, suffix string) string { return strings.TrimSuffix(name, suffix) + suffix }
