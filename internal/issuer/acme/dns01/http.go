package dns01

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/certlet/certlet/internal/issuer/cloudapi"
)

// maxPages guards against an API whose list never ends.
const maxPages = 20

var (
	// errNoZone does not fail a clean-up, because the credential cannot have written to a zone that it cannot see.
	errNoZone       = errors.New("found no such zone")
	errTooManyPages = fmt.Errorf("the list is longer than the limit of %d pages", maxPages)
)

func newRequest(ctx context.Context, method, address, contentType string, body []byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "certlet")
	if body != nil {
		request.Header.Set("Content-Type", contentType)
	}
	return request, nil
}

// reply is a response, read whole.
type reply struct {
	status int
	header http.Header
	body   []byte
}

func send(client *http.Client, request *http.Request) (reply, error) {
	response, err := cloudapi.Do(client, request)
	if err != nil {
		return reply{}, err
	}
	defer func() { _ = response.Body.Close() }()

	body, err := io.ReadAll(response.Body)
	return reply{status: response.StatusCode, header: response.Header, body: body}, err
}
