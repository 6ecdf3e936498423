package app

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// runbooksURL is where the folder docs/runbooks is published.
const runbooksURL = "https://github.com/certlet/certlet/blob/main/docs/runbooks/"

type alertRule struct {
	Alert       string            `yaml:"alert"`
	Annotations map[string]string `yaml:"annotations"`
}

func alertRules(t *testing.T) []alertRule {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(repository, "manifests/alerts.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	var file struct {
		Groups []struct {
			Rules []alertRule `yaml:"rules"`
		} `yaml:"groups"`
	}
	if err := yaml.Unmarshal(text, &file); err != nil {
		t.Fatal(err)
	}

	var rules []alertRule
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	if len(rules) == 0 {
		t.Fatal("manifests/alerts.yaml has no rules")
	}
	return rules
}

// headingAnchors returns the anchors that GitHub gives the headings of a Markdown page.
func headingAnchors(page string) []string {
	prose := regexp.MustCompile("(?ms)^ *```.*?^ *```").ReplaceAllString(page, "")
	punctuation := regexp.MustCompile(`[^\w -]`)
	var anchors []string
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.+)$`).FindAllStringSubmatch(prose, -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func TestEveryAlertLinksToARunbookInTheManual(t *testing.T) {
	for _, rule := range alertRules(t) {
		t.Run(rule.Alert, func(t *testing.T) {
			url := rule.Annotations["runbook_url"]
			link, isRunbook := strings.CutPrefix(url, runbooksURL)
			if !isRunbook {
				t.Fatalf("the annotation runbook_url is %q, and must start with %s", url, runbooksURL)
			}

			file, anchor, _ := strings.Cut(link, "#")
			page, err := os.ReadFile(filepath.Join(repository, "docs/runbooks", file))
			if err != nil {
				t.Fatal(err)
			}
			if anchors := headingAnchors(string(page)); !slices.Contains(anchors, anchor) {
				t.Errorf("%s has no heading with the anchor %q; it has %q", file, anchor, anchors)
			}
		})
	}
}
