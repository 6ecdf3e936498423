package manual

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	linkToHeading = regexp.MustCompile(`\]\(([\w./-]+\.md)?#([^)]+)\)`)
	notInAnchor   = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchorOf returns the fragment by which GitHub links to a heading.
func anchorOf(heading string) string {
	return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
}

func TestEveryLinkToAHeadingFindsIt(t *testing.T) {
	for _, from := range append(pagePaths(t), "CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md") {
		for _, link := range linkToHeading.FindAllStringSubmatch(readPage(t, from).String(), -1) {
			to, anchor := from, link[2]
			if link[1] != "" {
				to = path.Join(path.Dir(from), link[1])
			}
			if !slices.ContainsFunc(readPage(t, to).Headings, func(heading string) bool { return anchorOf(heading) == anchor }) {
				t.Errorf("%s links to %s#%s, but that page has no such heading", from, to, anchor)
			}
		}
	}
}
