package dns01

import (
	"context"
	"strings"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/pkg/controllers"
)

// text reads a Secret that may have been saved with a byte order mark, or as UTF-16.
func (e Env) text(ctx context.Context, ref spec.KeyRef, sendTo string) ([]byte, error) {
	data, err := e.Secret(ctx, ref, sendTo)
	if err != nil {
		return nil, err
	}
	return pki.DecodeText(data)
}

// credential reads a Secret that holds one word, such as a token.
func (e Env) credential(ctx context.Context, ref spec.KeyRef, sendTo string) (string, error) {
	data, err := e.text(ctx, ref, sendTo)
	if err != nil {
		return "", err
	}
	text := strings.TrimSpace(string(data))
	if !spec.IsWord(text) {
		return "", invalidCredential(ref, "is empty, or holds spaces or characters outside ASCII; store the credential alone")
	}
	return text, nil
}

func invalidCredential(ref spec.KeyRef, what string) error {
	return controllers.Problemf("InvalidCredential", "key %s of Secret %s %s", ref.Key, ref.Name, what)
}
