// Package vaultsim stands in for the part of Vault's API that a vault Issuer uses, so that the real Issuer can run on
// virtual time. Its test sends the same requests to a real Vault, and compares the answers.
package vaultsim

import (
	"crypto/x509"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/certlet/certlet/test/simulator/history"
	"github.com/certlet/certlet/test/simulator/view"
)

const (
	// Token is the one that the Vault accepts.
	Token = "simulated-token"
	// SignPath is the role, which signs any name.
	SignPath = "pki/sign/web"

	// maxTTL is the role's.
	maxTTL = 100 * history.Day
	// clockError is how far ahead the clock is in the state VaultAhead.
	clockError = 4 * time.Minute
	// slowness is how long an answer takes in the state VaultSlow.
	slowness = time.Minute
)

// Vault is an http.Handler. Its methods may be called concurrently.
type Vault struct {
	mu    sync.Mutex
	state history.VaultState
	// roots has the default one last.
	roots   []Root
	revoked []*x509.Certificate
	// issued has each certificate as PEM, by the path at which it can be read.
	issued map[string]string
}

// New returns a healthy Vault, with a root that lasts for the given time.
func New(lifetime time.Duration) (*Vault, error) {
	v := &Vault{state: history.VaultHealthy, issued: map[string]string{}}
	return v, v.Rotate(lifetime)
}

// Set changes how the Vault behaves.
func (v *Vault) Set(state history.VaultState) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.state = state
}

// Rotate makes a new root the default. The earlier ones can still revoke.
func (v *Vault) Rotate(lifetime time.Duration) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	root, err := NewRoot(fmt.Sprintf("Vault root %d", len(v.roots)+1), lifetime)
	if err != nil {
		return err
	}
	v.roots = append(v.roots, root)
	return nil
}

// View returns what the Vault's operator sees.
func (v *Vault) View() view.Vault {
	v.mu.Lock()
	defer v.mu.Unlock()
	seen := view.Vault{State: v.state, Revoked: slices.Clone(v.revoked)}
	for _, root := range v.roots {
		seen.Roots = append(seen.Roots, root.Cert)
	}
	return seen
}
