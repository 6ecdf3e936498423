package diag

import (
	"regexp"
	"strings"
)

var safe = regexp.MustCompile(`^[\w=,./:@-]+$`)

// ShellQuote returns word so that a shell takes it for one word, and for text.
func ShellQuote(word string) string {
	if safe.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
