package dnsapi

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	googleAccount  = "dns@project.iam.gserviceaccount.com"
	googleTokenURL = "https://" + GoogleTokenHost + "/token"
	cloudDNSScope  = "https://www.googleapis.com/auth/ndev.clouddns.readwrite"
)

var googlePrivateKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return key
})

// GoogleKey returns the key file of the one service account that a CloudDNS knows.
func GoogleKey() string {
	der, err := x509.MarshalPKCS8PrivateKey(googlePrivateKey())
	if err != nil {
		panic(err)
	}
	file, err := json.MarshalIndent(map[string]string{
		"type": "service_account", "client_email": googleAccount, "private_key_id": "1", "token_uri": googleTokenURL,
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})),
	}, "", "  ")
	if err != nil {
		panic(err)
	}
	return string(file)
}

// exchangeAssertion is the JWT bearer grant of RFC 7523.
func (c *CloudDNS) exchangeAssertion(w http.ResponseWriter, r *http.Request) {
	var claims struct {
		Iss, Aud, Scope string
		Exp             int64
	}
	parts := append(strings.Split(r.PostFormValue("assertion"), "."), "", "")
	payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
	signature, _ := base64.RawURLEncoding.DecodeString(parts[2])
	digest := sha256.Sum256([]byte(parts[0] + "." + parts[1]))
	switch {
	case r.PostFormValue("grant_type") != "urn:ietf:params:oauth:grant-type:jwt-bearer" || json.Unmarshal(payload, &claims) != nil:
		oauthFail(w, http.StatusBadRequest, "invalid_request", "Bad Request")
	case claims.Iss != googleAccount:
		oauthFail(w, http.StatusBadRequest, "invalid_grant", "Invalid grant: account not found")
	case rsa.VerifyPKCS1v15(&googlePrivateKey().PublicKey, crypto.SHA256, digest[:], signature) != nil:
		oauthFail(w, http.StatusBadRequest, "invalid_grant", "Invalid JWT Signature.")
	case claims.Aud != googleTokenURL || claims.Exp < time.Now().Unix():
		oauthFail(w, http.StatusBadRequest, "invalid_grant", "Invalid JWT: check its audience and times.")
	case !slices.Contains(strings.Fields(claims.Scope), cloudDNSScope):
		oauthFail(w, http.StatusBadRequest, "invalid_scope", "Invalid OAuth scope.")
	default:
		c.grant(w, "ya29.")
	}
}

// Metadata returns the metadata server of a pod with Workload Identity.
func (c *CloudDNS) Metadata() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Metadata-Flavor") != "Google":
			w.WriteHeader(http.StatusForbidden)
		case r.URL.Path == "/computeMetadata/v1/instance/service-accounts/default/token":
			c.grant(w, "ya29.")
		default:
			http.NotFound(w, r)
		}
	})
}
