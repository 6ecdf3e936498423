package storage

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"
)

// Parser reads each version of a Secret once. It saves parsing a CA again for each of its leaves.
type Parser[T any] struct {
	secrets *Secrets
	parse   func(*corev1.Secret) (T, error)
	parsed  *lru.Cache
}

// NewParser returns a Parser.
func NewParser[T any](secrets *Secrets, parse func(*corev1.Secret) (T, error)) *Parser[T] {
	return &Parser[T]{secrets: secrets, parse: parse, parsed: lru.New(128)}
}

// Get returns what parse makes of the named Secret, or the zero value if there is none.
func (p *Parser[T]) Get(ctx context.Context, name string) (value T, err error) {
	type result struct {
		version string
		value   T
		err     error
	}
	cached, _ := p.parsed.Get(name)
	if known, ok := cached.(result); ok && known.version == p.secrets.Version(ctx, name) {
		return known.value, known.err
	}

	secret, err := p.secrets.Get(ctx, name)
	if secret == nil {
		return value, err
	}
	value, err = p.parse(secret)
	p.parsed.Add(name, result{version: secret.ResourceVersion, value: value, err: err})
	return value, err
}
