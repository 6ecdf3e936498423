package listener

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/daemon/quota"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// cluster publishes keys, and signs tokens that no API server would.
type cluster struct {
	clock     *clocktesting.FakePassiveClock
	published []jose.JSONWebKey
	away      bool
	fetches   int
}

func newKey(id string) jose.JSONWebKey {
	return jose.JSONWebKey{KeyID: id, Key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
}

func newCluster(key jose.JSONWebKey) (*cluster, *verifier) {
	c := &cluster{clock: clocktesting.NewFakePassiveClock(time.Now()), published: []jose.JSONWebKey{key.Public()}}
	own := func() (ownToken, error) { return ownToken{issuer: "https://renamed"}, nil }
	return c, &verifier{issuer: "https://cluster", ownToken: own, audiences: []string{"certlet://signer"}, keys: &keys{
		clock: c.clock, fetching: quota.NewSlots(1),
		fetch: func(context.Context) (jose.JSONWebKeySet, error) {
			c.fetches++
			if c.away {
				return jose.JSONWebKeySet{}, errors.New("connection refused")
			}
			return jose.JSONWebKeySet{Keys: c.published}, nil
		}}}
}

func (c *cluster) token(algorithm jose.SignatureAlgorithm, key jose.JSONWebKey, edit func(*claims)) string {
	now := c.clock.Now()
	all := claims{Caller: Caller{Namespace: "shop", ServiceAccount: Ref{Name: "web"}}, Claims: jwt.Claims{
		Issuer: "https://cluster", Subject: "system:serviceaccount:shop:web", Audience: jwt.Audience{"other", "certlet://signer"},
		NotBefore: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(now.Add(time.Hour)),
	}}
	if edit != nil {
		edit(&all)
	}
	return must(jwt.Signed(must(jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, nil))).Claims(all).Serialize())
}

func reasonFor(v *verifier, token string) string {
	_, err := v.verify(context.Background(), token)
	if err == nil {
		return "OK"
	}
	if refusal, ok := errors.AsType[*signing.Refusal](err); ok {
		return refusal.Reason
	}
	return "not a refusal: " + err.Error()
}

func TestTokens(t *testing.T) {
	key := newKey("one")
	c, v := newCluster(key)
	with := func(edit func(*claims)) string { return c.token(jose.ES256, key, edit) }
	parts := strings.Split(with(nil), ".")
	unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none","kid":"one"}`)) + "." + parts[1] + "."
	publicAsSecret := jose.JSONWebKey{KeyID: "one", Key: must(json.Marshal(key.Public()))}
	for name, want := range map[string]struct{ token, reason string }{
		"good":                {with(nil), "OK"},
		"none":                {"", "TokenMissing"},
		"no JWT":              {"a.b.c", "TokenInvalid"},
		"unsigned":            {unsigned, "TokenWrongAlgorithm"},
		"HMAC":                {c.token(jose.HS256, publicAsSecret, nil), "TokenWrongAlgorithm"},
		"another key, one ID": {c.token(jose.ES256, newKey("one"), nil), "TokenWrongKey"},
		"another key":         {c.token(jose.ES256, newKey("two"), nil), "TokenWrongKey"},
		"issuer":              {with(func(c *claims) { c.Issuer = "https://other" }), "TokenWrongIssuer"},
		"a new issuer":        {with(func(c *claims) { c.Issuer = "https://renamed" }), "OK"},
		"no issuer":           {with(func(c *claims) { c.Issuer = "" }), "TokenWrongIssuer"},
		"audience":            {with(func(c *claims) { c.Audience = c.Audience[:1] }), "TokenWrongAudience"},
		"no audience":         {with(func(c *claims) { c.Audience = nil }), "TokenWrongAudience"},
		"expired":             {with(func(c *claims) { *c.Expiry -= 3700 }), "TokenExpired"},
		"early":               {with(func(c *claims) { *c.NotBefore += 100 }), "TokenExpired"},
		"endless":             {with(func(c *claims) { c.Expiry = nil }), "TokenExpired"},
		"a user's":            {with(func(c *claims) { c.Subject = "admin" }), "TokenInvalid"},
		"a pattern":           {with(func(c *claims) { c.Caller.Namespace, c.Subject = "**", "system:serviceaccount:**:web" }), "TokenInvalid"},
	} {
		// The second answer comes from what was remembered.
		for range 2 {
			if got := reasonFor(v, want.token); got != want.reason {
				t.Errorf("%s: got %s, want %s", name, got, want.reason)
			}
		}
	}
	c.clock.SetTime(c.clock.Now().Add(-time.Hour))
	old := with(func(c *claims) { *c.Expiry += 30 })
	c.clock.SetTime(c.clock.Now().Add(time.Hour))
	first := reasonFor(v, old)
	c.clock.SetTime(c.clock.Now().Add(2 * time.Minute))
	if first != "OK" || reasonFor(v, old) != "TokenExpired" {
		t.Error("a token that was remembered does not expire")
	}
}

func TestKeysAreFollowedWithBoundedRefetches(t *testing.T) {
	one, two := newKey("one"), newKey("two")
	c, v := newCluster(one)
	first, second := c.token(jose.ES256, one, nil), c.token(jose.ES256, two, nil)
	for _, step := range []struct {
		what      string
		after     time.Duration
		published []jose.JSONWebKey
		token     string
		reason    string
		fetches   int
	}{
		{"no API server yet", 0, nil, first, "TokenKeysUnavailable", 1},
		{"the first keys", refetchAfter, []jose.JSONWebKey{one.Public()}, first, "OK", 2},
		{"a new key, too soon", time.Second, []jose.JSONWebKey{one.Public(), two.Public()}, second, "TokenWrongKey", 2},
		{"a new key", refetchAfter, []jose.JSONWebKey{one.Public(), two.Public()}, second, "OK", 3},
		{"a key just dropped", time.Minute, []jose.JSONWebKey{two.Public()}, first, "OK", 3},
		{"a key long dropped", keysLastFor, []jose.JSONWebKey{two.Public()}, first, "TokenWrongKey", 4},
		{"the API server away", 2 * keysLastFor, nil, second, "OK", 5},
	} {
		c.clock.SetTime(c.clock.Now().Add(step.after))
		c.published, c.away = step.published, step.published == nil
		for range 20 {
			if got := reasonFor(v, step.token); got != step.reason || c.fetches != step.fetches {
				t.Fatalf("%s: got %s after %d fetches, want %s after %d", step.what, got, c.fetches, step.reason, step.fetches)
			}
		}
	}
}

// FuzzToken holds that nothing is accepted but what the cluster's key has signed.
func FuzzToken(f *testing.F) {
	key := newKey("one")
	c, v := newCluster(key)
	f.Add(c.token(jose.ES256, key, nil))
	f.Add(c.token(jose.ES256, newKey("one"), func(c *claims) { c.Caller.Namespace, c.Subject = "bank", "system:serviceaccount:bank:web" }))
	f.Fuzz(func(t *testing.T, token string) {
		if caller, err := v.verify(t.Context(), token); err == nil && caller.User() != "system:serviceaccount:shop:web" {
			t.Errorf("accepted as %s", caller.User())
		} else if _, refused := errors.AsType[*signing.Refusal](err); err != nil && !refused {
			t.Errorf("no refusal: %v", err)
		}
	})
}
