// Package acme talks to ACME servers, one step of an order at a time.
package acme

import (
	"context"
	"crypto"
	"crypto/tls"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	acmez "github.com/mholt/acmez/v3/acme"
	"k8s.io/utils/lru"

	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/spec"
)

const (
	// maxSessions is how many may talk to one server at once.
	maxSessions = 8
	// directoryLife is how long the library keeps a directory.
	directoryLife = 12 * time.Hour
	// finalizeTimeout is how long one sync waits for the CA to sign.
	finalizeTimeout = 20 * time.Second
)

// Servers keeps the connections and nonces of each ACME server.
type Servers struct{ known *lru.Cache }

// NewServers returns a Servers.
func NewServers() Servers { return Servers{lru.New(64)} }

type server struct {
	client *acmez.Client
	slots  chan struct{}
	known  atomic.Bool
}

func (s Servers) get(config *spec.ACME) *server {
	key := fmt.Sprint(config.Server, config.SkipTLSVerify, config.CABundle, time.Now().Truncate(directoryLife).Unix())
	if found, ok := s.known.Get(key); ok {
		return found.(*server)
	}
	base := http.DefaultTransport.(*http.Transport).Clone()
	base.TLSClientConfig = &tls.Config{InsecureSkipVerify: config.SkipTLSVerify}
	if roots := config.Roots(); len(roots) > 0 {
		base.TLSClientConfig.RootCAs = pki.Pool(roots)
	}
	made := &server{slots: make(chan struct{}, maxSessions), client: &acmez.Client{
		Directory: config.Server, UserAgent: "certlet", HTTPClient: &http.Client{Transport: transport{base}},
	}}
	s.known.Add(key, made)
	return made
}

// Session is one goroutine's turn at a server.
type Session struct {
	// RetryAfter is what the last answer asked for, or zero.
	RetryAfter time.Duration

	client  *acmez.Client
	account acmez.Account
	ctx     context.Context
	stop    context.CancelCauseFunc

	// canned, if set, answers the library's GET requests in place of the server.
	canned []byte
	// These are of the last answer.
	header  http.Header
	body    []byte
	failure *Failure
}

// Talk calls talk once the server has room for it.
func (s Servers) Talk(ctx context.Context, config *spec.ACME, key crypto.Signer, accountURL string, talk func(*Session) error) error {
	server := s.get(config)
	select {
	case server.slots <- struct{}{}:
		defer func() { <-server.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	session := &Session{client: server.client, account: acmez.Account{PrivateKey: key, Location: accountURL}}
	session.ctx, session.stop = context.WithCancelCause(context.WithValue(ctx, sessionKey{}, session))
	defer session.stop(nil)
	if !server.known.Load() {
		if err := session.fetchDirectory(); err != nil {
			return err
		}
		server.known.Store(true)
	}
	return talk(session)
}

// fetchDirectory fetches it ahead of the library, which does so under one lock
// for all servers. One slow CA would hold up the others.
func (s *Session) fetchDirectory() error {
	req, err := http.NewRequestWithContext(s.ctx, http.MethodGet, s.client.Directory, nil)
	if err != nil {
		return err
	}
	req.Header.Set("User-Agent", s.client.UserAgent)
	response, err := s.client.HTTPClient.Do(req)
	if err != nil {
		return s.explain(err)
	}
	if _ = response.Body.Close(); s.failure != nil {
		return s.failure
	}
	defer s.answerWith(s.body)()
	if _, err := s.client.GetDirectory(s.ctx); err != nil {
		return fmt.Errorf("%s is not an ACME directory; correct acme.server", s.client.Directory)
	}
	return nil
}

func (s *Session) answerWith(body []byte) (undo func()) {
	s.canned = body
	return func() { s.canned = nil }
}

// explain replaces the library's error, which may quote a body, with what the transport saw.
func (s *Session) explain(err error) error {
	failure := s.failure
	s.failure = nil
	switch {
	case err == nil:
		return nil
	case s.ctx.Err() != nil:
		return context.Cause(s.ctx)
	case failure != nil:
		return failure
	}
	return err
}
