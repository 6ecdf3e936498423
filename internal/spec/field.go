package spec

import (
	"fmt"
	"slices"
	"strings"
)

func fieldError(path, format string, args ...any) error {
	if path == "" {
		path = "the spec"
	}
	return fmt.Errorf("%s: %s", path, fmt.Sprintf(format, args...))
}

func at(path string, err error) error {
	if err == nil {
		return nil
	}
	return fieldError(path, "%v", err)
}

func child(path, name string) string { return strings.TrimPrefix(path+"."+name, ".") }

func index(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }

// maxQuotedError bounds a library's message, which may repeat a whole value.
const maxQuotedError = 500

// clip keeps a message short, whatever the user wrote.
func clip(text string) string { return clipTo(text, 80) }

func clipTo(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return text
}

// oneOf sets *value to the choice that it spells in any letter case. The empty
// value takes the first choice.
func oneOf(path string, value *string, choices ...string) error {
	i := slices.IndexFunc(choices, func(choice string) bool { return *value == "" || strings.EqualFold(choice, *value) })
	if i < 0 {
		return fieldError(path, "%q is not one of %s", clip(*value), strings.TrimPrefix(strings.Join(choices, ", "), ", "))
	}
	*value = choices[i]
	return nil
}

// convertAll converts each value of a list, and drops those that repeat an earlier one.
func convertAll[T any](path string, values []string, convert func(string) (T, error)) ([]T, error) {
	var all []T
	seen := map[string]bool{}
	for i, value := range values {
		converted, err := convert(value)
		if err != nil {
			return nil, fieldError(index(path, i), "%q %v", clip(value), err)
		}
		if text := fmt.Sprint(converted); !seen[text] {
			seen[text] = true
			all = append(all, converted)
		}
	}
	return all, nil
}

// firstError returns the first of errs that is not nil.
func firstError(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// Nearest returns the known word that the fewest edits turn word into.
func Nearest(word string, known []string) string {
	word = strings.ToLower(clip(word))
	return slices.MinFunc(known, func(a, b string) int {
		return distance(word, strings.ToLower(a)) - distance(word, strings.ToLower(b))
	})
}

// Close reports whether word may be a slip for other.
func Close(word, other string) bool { return distance(clip(word), clip(other)) <= 1+len(word)/5 }

func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal, row[j+1] = row[j+1], min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
