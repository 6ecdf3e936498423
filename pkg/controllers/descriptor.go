// Package controllers is the frame that every controller plugs into: how one is
// described and selected, the work loop, and the way outcomes are reported.
package controllers

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/certlet/certlet/pkg/informers"
	"github.com/certlet/certlet/pkg/rbac"
)

// Descriptor is all that certlet needs to know about a controller.
type Descriptor struct {
	// Name is how --controllers refers to it.
	Name string
	// OptIn leaves it out of "*".
	OptIn bool
	// AddFlags declares its flags. It may be nil.
	AddFlags func(*pflag.FlagSet)
	// Needs returns its rights, or what is wrong with its flags. It works offline.
	Needs func(Instance) (rbac.Grant, error)
	// New builds it. New asks the factory for caches, and starts nothing.
	New func(Env) (Controller, error)
}

// Controller is a built controller.
type Controller struct {
	// Loops run on the leader.
	Loops []Loop
	// Serve, if set, runs on every replica once the caches are filled, until ctx ends.
	Serve func(ctx context.Context) error
}

// Instance is one installation of certlet.
type Instance struct {
	Namespace string
	// Name is that of its ServiceAccount, Role and Lease.
	Name string
	// Controllers are the names of those enabled.
	Controllers []string
	// CertManagerCompat is --cert-manager-compat.
	CertManagerCompat bool
}

// Env is what a controller is built from. Its clients refuse a request outside
// the namespace, unless the controller's own ClusterRules name the resource,
// and refuse to write unless this replica leads.
type Env struct {
	Instance
	Client    kubernetes.Interface
	Dynamic   dynamic.Interface
	Informers *informers.Factory
	Events    *Recorder
	Clock     clock.PassiveClock
	// Server is the API server's address and CA, without credentials, and as
	// confined as the clients.
	Server *rest.Config
}

// Select returns the descriptors that a --controllers value enables: "*" is the
// default set, "name" adds one, and "-name" takes one away.
func Select(known []Descriptor, selection []string) ([]Descriptor, error) {
	var all []string
	for _, d := range known {
		if slices.Contains(all, d.Name) {
			return nil, fmt.Errorf("two controllers are called %q", d.Name)
		}
		all = append(all, d.Name)
	}
	words := map[string]bool{}
	for _, word := range selection {
		word = strings.ToLower(strings.TrimSpace(word))
		if word != "" && word != "*" && !slices.Contains(all, strings.TrimPrefix(word, "-")) {
			return nil, fmt.Errorf("--controllers: there is no controller %q; choose from %s", word, strings.Join(all, ", "))
		}
		words[word] = true
	}
	var enabled []Descriptor
	for _, d := range known {
		if words[d.Name] && words["-"+d.Name] {
			return nil, fmt.Errorf("--controllers names both %s and -%s; remove one", d.Name, d.Name)
		}
		if words[d.Name] || words["*"] && !d.OptIn && !words["-"+d.Name] {
			enabled = append(enabled, d)
		}
	}
	if len(enabled) == 0 {
		return nil, fmt.Errorf("--controllers=%s enables nothing; name a controller, or add * for the default set", strings.Join(selection, ","))
	}
	return enabled, nil
}
