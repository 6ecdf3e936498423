package pki

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// DecodeText returns a file as UTF-8 without a byte order mark. Editors on Windows add such a mark, and may save UTF-16.
// Data without a mark is returned as it is. With an error, the result is the text up to the failure.
func DecodeText(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}
