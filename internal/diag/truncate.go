package diag

import "strings"

// Truncate returns text as valid UTF-8. If that has more than limit bytes, the rest is replaced by "...".
func Truncate(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "..."
	}
	return strings.ToValidUTF8(text, "")
}
