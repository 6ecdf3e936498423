package dns01

import (
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strings"

	"github.com/certlet/certlet/internal/issuer/cloudapi"
	"github.com/certlet/certlet/internal/network"
)

// forLibrary returns a copy of client that sends a library's requests through cloudapi.Do, with its limits.
// The copy shares the client's connections.
func forLibrary(client *http.Client) *http.Client {
	guarded := *client
	guarded.Transport = libraryTransport{client}
	guarded.CheckRedirect = network.NoRedirect
	// The original's timeout applies inside cloudapi.Do, which words the error.
	guarded.Timeout = 0
	return &guarded
}

type libraryTransport struct{ client *http.Client }

func (t libraryTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	return cloudapi.Do(t.client, request)
}

// bearerToken matches an access token or an assertion, which a library holds and an answer may echo.
var bearerToken = regexp.MustCompile(`\b(eyJ|ya29\.)[\w.~+/=-]+`)

// loginRefusal reads a token endpoint's error, in the format of RFC 6749.
func loginRefusal(status int, body []byte, credentials ...string) error {
	var answer struct {
		Code        string `json:"error"`
		Description string `json:"error_description"`
	}
	if json.Unmarshal(body, &answer) != nil || answer.Code == "" {
		return &cloudapi.Refusal{Status: status}
	}
	// The trace ID and the text after it differ between tries.
	description, _, _ := strings.Cut(answer.Description, "Trace ID:")
	message := bearerToken.ReplaceAllString(answer.Code+": "+description, cloudapi.Hidden)
	return &cloudapi.Refusal{Status: status, Message: cloudapi.Sanitize(message, credentials...)}
}

// loginFailure keeps the first line of a library's error. In later lines, libraries quote whole answers.
func loginFailure(err error, credentials ...string) error {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return errors.New(cloudapi.Sanitize(bearerToken.ReplaceAllString(line, cloudapi.Hidden), credentials...))
}
