// Package shell writes the commands that messages ask users to run.
package shell

import (
	"regexp"
	"strings"
)

var safe = regexp.MustCompile(`^[\w=,./:@-]+$`)

// Quote returns word so that a shell takes it for one word, and for text.
func Quote(word string) string {
	if safe.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
