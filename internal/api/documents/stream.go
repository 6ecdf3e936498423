package documents

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Roots yields the root of each document in YAML or JSON that is not empty. An error reads on from the name of the text.
func Roots(text string) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		for stream := yaml.NewDecoder(strings.NewReader(asYAML(text))); ; {
			var document yaml.Node
			if err := stream.Decode(&document); err != nil {
				if !errors.Is(err, io.EOF) {
					yield(nil, syntaxError(text, err))
				}
				return
			}
			if len(document.Content) > 0 && document.Content[0].ShortTag() != "!!null" && !yield(document.Content[0], nil) {
				return
			}
		}
	}
}

// jsonEscape matches an escaped backslash, and the two escapes of JSON that the YAML library lacks.
var jsonEscape = regexp.MustCompile(`\\[\\/]|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w`)

func asYAML(text string) string {
	if !json.Valid([]byte(text)) {
		return text
	}
	return jsonEscape.ReplaceAllStringFunc(text, func(escape string) string {
		var plain string
		if json.Unmarshal([]byte(`"`+escape+`"`), &plain) != nil || plain == `\` {
			return escape
		}
		return plain
	})
}

// syntaxHints are common causes that the library's messages do not name.
var syntaxHints = []struct {
	sign *regexp.Regexp
	hint string
}{
	{regexp.MustCompile(`(?:[-:] +|[\[,]\s*)\*\.`), `; put a wildcard in quotes, as in "*.example.com"`},
	{regexp.MustCompile(`(?m)^ *\t`), "; indent with spaces, not tabs"},
	{regexp.MustCompile("\u00a0"), "; replace its no-break spaces with plain ones"},
	{regexp.MustCompile("(?m)^ *```"), "; remove the lines of backquotes"},
	{regexp.MustCompile(`(?m)^\}\s*\{`), "; put --- between JSON objects, or put them in a List"},
}

func syntaxError(text string, err error) error {
	message := fmt.Sprintf("%.200s", strings.TrimPrefix(err.Error(), "yaml: "))
	for _, h := range syntaxHints {
		if h.sign.MatchString(text) {
			message += h.hint
		}
	}
	return fmt.Errorf("is not valid YAML: %s", message)
}
