package listener

import (
	"context"
	"crypto/fips140"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-jose/go-jose/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/certlet/certlet/internal/diag"
)

// maxDocument limits a discovery document, and a set of keys.
const maxDocument = 1 << 20

// keySource finds the keys that sign the cluster's tokens. Most API servers publish them. On EKS only the tokens' issuer does.
// A caller's token never has a say in where to look.
type keySource struct {
	apiServer func(context.Context) ([]byte, error)
	ownToken  func() (ownToken, error)
	// url is --token-keys-url.
	url    string
	client *http.Client
}

func (s keySource) fetch(ctx context.Context) (jose.JSONWebKeySet, error) {
	var keys jose.JSONWebKeySet
	if s.url != "" {
		if err := getJSON(ctx, s.client, s.url, &keys); err != nil {
			return keys, fmt.Errorf("%w; check --token-keys-url, and that certlet may connect there", err)
		}
		return keys, nil
	}

	text, err := s.apiServer(ctx)
	if err == nil {
		err = unmarshal(text, &keys)
	}
	if apierrors.IsForbidden(err) {
		return keys, fmt.Errorf("%w; a cluster admin must bind system:service-account-issuer-discovery to certlet's ServiceAccount, "+
			"as Kubernetes does by default", err)
	}
	if err != nil {
		return keys, fmt.Errorf("%w; see that the API server is in reach", err)
	}

	own, err := s.ownToken()
	if err != nil || len(keys.Key(own.keyID)) > 0 {
		return keys, err
	}
	discovered, err := s.discover(ctx, own.issuer)
	if err != nil {
		return keys, fmt.Errorf("the API server does not list the key of certlet's own token, and %w; let certlet connect to the "+
			"issuer %s, or set --token-keys-url", err, own.issuer)
	}
	keys.Keys = append(keys.Keys, discovered.Keys...)
	return keys, nil
}

// discover follows OpenID Connect Discovery 1.0, section 4.
func (s keySource) discover(ctx context.Context, issuer string) (keys jose.JSONWebKeySet, _ error) {
	var document struct {
		Issuer string `json:"issuer"`
		Keys   string `json:"jwks_uri"`
	}
	address := strings.TrimSuffix(issuer, "/") + "/.well-known/openid-configuration"
	if err := getJSON(ctx, s.client, address, &document); err != nil {
		return keys, err
	}
	if document.Issuer != issuer {
		return keys, fmt.Errorf("%s is about another issuer", address)
	}
	err := getJSON(ctx, s.client, document.Keys, &keys)
	return keys, err
}

// checkKeysURL refuses an address from which anyone on the way could answer with keys of their own.
func checkKeysURL(address string) error {
	if parsed, err := url.Parse(address); err != nil || parsed.Scheme != "https" || parsed.Host == "" {
		return fmt.Errorf("%.200q is not an https URL", address)
	}
	return nil
}

func getJSON[T any](ctx context.Context, client *http.Client, address string, into *T) error {
	if err := checkKeysURL(address); err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return errors.New(diag.Steady(err.Error()))
	}
	defer func() { _ = response.Body.Close() }()

	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers with the status %d", address, response.StatusCode)
	}
	text, err := io.ReadAll(io.LimitReader(response.Body, maxDocument))
	if err != nil || unmarshal(text, into) != nil {
		return fmt.Errorf("%s does not answer with the expected JSON, of at most %d MiB", address, maxDocument>>20)
	}
	return nil
}

// unmarshal is json.Unmarshal for what may hold keys. If a key comes with a certificate, go-jose takes that certificate's SHA-1
// thumbprint, on which Go would panic in FIPS 140-only mode. certlet uses neither the certificate nor the thumbprint.
func unmarshal[T any](text []byte, into *T) (err error) {
	fips140.WithoutEnforcement(func() { err = json.Unmarshal(text, into) })
	return err
}
