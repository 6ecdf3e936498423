package dnsapi

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

var authorization = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=([^/]+)/(\d{8}/[^/]+/[^/]+/aws4_request)` +
	`, ?SignedHeaders=([^,]+), ?Signature=([0-9a-f]{64})$`)

// signature is AWS's version 4, checked without the SDK that made it.
type signature struct{ keyID, scope, headers, mac string }

func signatureOf(r *http.Request) (signature, bool) {
	parts := authorization.FindStringSubmatch(r.Header.Get("Authorization"))
	if parts == nil {
		return signature{}, false
	}
	return signature{parts[1], parts[2], parts[3], parts[4]}, true
}

func (s signature) valid(r *http.Request, body []byte, secret string) bool {
	canonical := []string{r.Method, r.URL.EscapedPath(), strings.ReplaceAll(r.URL.Query().Encode(), "+", "%20")}
	for name := range strings.SplitSeq(s.headers, ";") {
		value := r.Header.Get(name)
		if name == "host" {
			value = r.Host
		}
		canonical = append(canonical, name+":"+value)
	}
	canonical = append(canonical, "", s.headers, fmt.Sprintf("%x", sha256.Sum256(body)))
	signed := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"),
		s.scope, sha256.Sum256([]byte(strings.Join(canonical, "\n"))))

	key := []byte("AWS4" + secret)
	for _, part := range append(strings.Split(s.scope, "/"), signed) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	return fmt.Sprintf("%x", key) == s.mac
}
