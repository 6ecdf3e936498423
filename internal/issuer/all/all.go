// Package all lists the types of Issuer. A new one is a package, and a line here.
package all

import (
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/issuer/acme"
	"github.com/certlet/certlet/internal/issuer/ca"
	"github.com/certlet/certlet/internal/issuer/remote"
	"github.com/certlet/certlet/internal/issuer/selfsigned"
	"github.com/certlet/certlet/internal/issuer/vault"
)

// NewRegistry returns a Registry of every type.
func NewRegistry(env issuer.Env) *issuer.Registry {
	return &issuer.Registry{Objects: env.Objects, Types: map[string]issuer.Type{
		"acme":       acme.New(env),
		"ca":         ca.New(env),
		"remote":     remote.New(env),
		"selfSigned": selfsigned.New(env),
		"vault":      vault.New(env),
	}}
}
