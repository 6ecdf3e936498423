package spec

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/diag"
)

// FieldError says what is wrong with one field.
type FieldError struct {
	// Path is like privateKey.size or dnsNames[1], and "" for the whole spec.
	Path    string
	Problem string
	// structural means that the shape of the spec is wrong, as with an unknown field, so no other value would fix the error.
	structural bool
}

func (e *FieldError) Error() string { return cmp.Or(e.Path, "the spec") + ": " + e.Problem }

func fieldError(path, format string, args ...any) error {
	return &FieldError{Path: path, Problem: fmt.Sprintf(format, args...)}
}

func structureError(path, format string, args ...any) error {
	return &FieldError{Path: path, Problem: fmt.Sprintf(format, args...), structural: true}
}

// at turns err into a FieldError for the field at path. It returns nil if err is nil.
func at(path string, err error) error {
	if err == nil {
		return nil
	}
	return fieldError(path, "%v", err)
}

func child(path, name string) string { return strings.TrimPrefix(path+"."+name, ".") }

func index(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }

// maxQuotedError is how many bytes of a library's error message are quoted. Such a message may repeat a whole value.
const maxQuotedError = 500

// truncate keeps a message short, whatever the user wrote.
func truncate(text string) string { return diag.Truncate(text, 80) }

// oneOf checks that *value is one of choices, in any letter case, and sets it to the choice's exact spelling. An empty value
// becomes the first choice.
func oneOf(path string, value *string, choices ...string) error {
	i := slices.IndexFunc(choices, func(choice string) bool { return *value == "" || strings.EqualFold(choice, *value) })
	if i < 0 {
		// A first choice of "" lets the field stay empty, and is not listed.
		listed := strings.TrimPrefix(strings.Join(choices, ", "), ", ")
		return fieldError(path, "%q is not one of %s", truncate(*value), listed)
	}
	*value = choices[i]
	return nil
}

// convertAll converts each value of a list, and drops duplicates among the results.
func convertAll[T any](path string, values []string, convert func(string) (T, error)) ([]T, error) {
	var all []T
	seen := map[string]bool{}
	for i, value := range values {
		converted, err := convert(value)
		if err != nil {
			return nil, fieldError(index(path, i), "%q %v", truncate(value), err)
		}
		if text := fmt.Sprint(converted); !seen[text] {
			seen[text] = true
			all = append(all, converted)
		}
	}
	return all, nil
}

// count returns how many of some alternatives were given.
func count(given ...bool) (n int) {
	for _, ok := range given {
		if ok {
			n++
		}
	}
	return n
}

// maxShaped is the length of the longest value that shapedLike accepts. The limit is not part of the regular expressions, because
// a counted repeat such as {1,1024} takes memory for each count.
const maxShaped = 1024

// shapedLike checks that value is empty or matches shape. Its error does not quote the value,
// which may be a secret key that was put into the wrong field.
func shapedLike(path, value string, shape *regexp.Regexp, example string) error {
	if value == "" {
		return nil
	}
	if len(value) > maxShaped || !shape.MatchString(value) {
		return fieldError(path, "must look like %s", example)
	}
	return nil
}

func required(path, value string) error {
	if value == "" {
		return fieldError(path, "is required")
	}
	return nil
}
