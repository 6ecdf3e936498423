package app

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// allCommands returns every command below cmd that the help shows, at any depth.
func allCommands(cmd *cobra.Command) (all []*cobra.Command) {
	for _, sub := range cmd.Commands() {
		if sub.Hidden {
			continue
		}
		all = append(all, sub)
		all = append(all, allCommands(sub)...)
	}
	return all
}

func TestEveryCommandIsInAGroup(t *testing.T) {
	for _, cmd := range rootCommand(t).Commands() {
		if cmd.GroupID == "" && !cmd.Hidden {
			t.Errorf("add %s to commandGroups in internal/command/help.go", cmd.Name())
		}
	}
}

func TestEveryCommandHasAnExampleThatItWouldTake(t *testing.T) {
	commandLine := regexp.MustCompile(`(?m)(?:^ *|\| )certlet ([^|>#&<\n]*)`)
	quoted := regexp.MustCompile(`'[^']*'`)
	for _, cmd := range allCommands(rootCommand(t)) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example of itself", cmd.CommandPath())
		}
		text := quoted.ReplaceAllString(strings.ReplaceAll(cmd.Example, "\\\n", ""), "quoted")
		for _, line := range commandLine.FindAllStringSubmatch(text, -1) {
			found, args, err := rootCommand(t).Find(strings.Fields(line[1]))
			if err != nil || found.ParseFlags(args) != nil || found.ValidateArgs(found.Flags().Args()) != nil {
				t.Errorf("%s: certlet would not take: %s", cmd.CommandPath(), line[1])
			}
		}
	}
}

func TestEveryCommandIsRunByAScript(t *testing.T) {
	var scripts strings.Builder
	eachFile(t, ".txtar", func(_, text string) { scripts.WriteString(text) }, "cmd/certlet/app/testdata/script")
	for _, cmd := range allCommands(rootCommand(t)) {
		if !regexp.MustCompile(`(?m)^(exec|exits \d) ` + cmd.CommandPath() + `( |$)`).MatchString(scripts.String()) {
			t.Errorf("no script in testdata/script runs %s", cmd.CommandPath())
		}
	}
}
