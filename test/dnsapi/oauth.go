package dnsapi

import (
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// accessTokens are those that a token endpoint has granted.
type accessTokens struct {
	mu      sync.Mutex
	granted []string
}

// Logins is how many tokens were granted.
func (a *accessTokens) Logins() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.granted)
}

func (a *accessTokens) grant(w http.ResponseWriter, prefix string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	token := prefix + rand.Text()
	a.granted = append(a.granted, token)
	writeJSON(w, http.StatusOK, struct {
		Token     string `json:"access_token"`
		Type      string `json:"token_type"`
		ExpiresIn int    `json:"expires_in"`
	}{token, "Bearer", 3599})
}

func (a *accessTokens) authorized(r *http.Request) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	token, bearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	return bearer && slices.Contains(a.granted, token)
}

func oauthFail(w http.ResponseWriter, status int, code, description string) {
	writeJSON(w, status, map[string]string{"error": code, "error_description": description})
}
