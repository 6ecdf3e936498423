package diag

import (
	"strings"
	"unicode"
)

// Plain keeps what others wrote from steering the terminal.
func Plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
