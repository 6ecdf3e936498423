// Package help lays out --help, with the commands and the flags in groups, and points from a mistake to the right flag.
package help

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/certlet/certlet/internal/diag"
)

const (
	// A flag's annotations hold the title of its group, and the place of that group among the others.
	titleAnnotation = "certlet.io/help-title"
	placeAnnotation = "certlet.io/help-place"

	width = 140
)

// Group gives a title to each of flags that has none yet. So call it after declaring each group of flags.
// The groups are shown in that order, after any flags that have no group.
func Group(flags *pflag.FlagSet, title string) {
	var fresh []*pflag.Flag
	last := 0
	flags.VisitAll(func(flag *pflag.Flag) {
		last = max(last, placeOf(flag))
		if placeOf(flag) == 0 {
			fresh = append(fresh, flag)
		}
	})
	for _, flag := range fresh {
		// These fail only for a flag that is not in the set.
		_ = flags.SetAnnotation(flag.Name, titleAnnotation, []string{title})
		_ = flags.SetAnnotation(flag.Name, placeAnnotation, []string{strconv.Itoa(last + 1)})
	}
}

// placeOf returns 0 for a flag that has no group.
func placeOf(flag *pflag.Flag) int {
	place, _ := strconv.Atoi(strings.Join(flag.Annotations[placeAnnotation], ""))
	return place
}

// Usage writes what --help shows after a command's description.
func Usage(cmd *cobra.Command) error {
	var text strings.Builder
	section := func(title, body string) {
		if body != "" {
			fmt.Fprintf(&text, "%s:\n%s\n\n", title, strings.TrimRight(body, "\n"))
		}
	}

	section("Usage", usageLines(cmd))
	section("Examples", cmd.Example)
	for _, group := range cmd.Groups() {
		section(group.Title, commandLines(cmd, group.ID))
	}
	section("Commands", commandLines(cmd, ""))
	for _, group := range flagGroups(cmd) {
		section(group.Name(), group.FlagUsagesWrapped(width))
	}
	section("The commands again, which are described with examples above the flags", commandsInBrief(cmd))
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(&text, "Use \"%s COMMAND --help\" for a command's flags and examples.\n", cmd.CommandPath())
	}

	_, err := io.WriteString(cmd.OutOrStderr(), strings.TrimRight(text.String(), "\n")+"\n")
	return err
}

func usageLines(cmd *cobra.Command) string {
	if cmd.HasAvailableSubCommands() {
		return "  " + cmd.CommandPath() + " COMMAND [flags]"
	}
	return "  " + cmd.UseLine()
}

func commandLines(cmd *cobra.Command, group string) string {
	var lines strings.Builder
	for _, sub := range cmd.Commands() {
		if sub.GroupID == group && sub.IsAvailableCommand() {
			fmt.Fprintf(&lines, "  %-*s  %s\n", sub.NamePadding(), sub.Name(), sub.Short)
		}
	}
	return lines.String()
}

// commandsInBrief returns a line for each group of commands. The daemon's flags push the full list off the screen.
func commandsInBrief(cmd *cobra.Command) string {
	var lines strings.Builder
	for _, group := range cmd.Groups() {
		var names []string
		for _, sub := range cmd.Commands() {
			if sub.GroupID == group.ID && sub.IsAvailableCommand() {
				names = append(names, sub.Name())
			}
		}
		fmt.Fprintf(&lines, "  %s: %s\n", group.Title, strings.Join(names, ", "))
	}
	return lines.String()
}

// flagGroups returns a set of flags for each group, with the group's title as its name.
func flagGroups(cmd *cobra.Command) []*pflag.FlagSet {
	var flags []*pflag.Flag
	collect := func(flag *pflag.Flag) { flags = append(flags, flag) }
	cmd.LocalNonPersistentFlags().VisitAll(collect)
	slices.SortStableFunc(flags, func(a, b *pflag.Flag) int { return cmp.Compare(placeOf(a), placeOf(b)) })
	cmd.PersistentFlags().VisitAll(collect)
	cmd.InheritedFlags().VisitAll(collect)

	var groups []*pflag.FlagSet
	for _, flag := range flags {
		if flag.Name == "help" {
			continue
		}
		title := cmp.Or(strings.Join(flag.Annotations[titleAnnotation], ""), "Flags")
		i := slices.IndexFunc(groups, func(group *pflag.FlagSet) bool { return group.Name() == title })
		if i < 0 {
			i = len(groups)
			groups = append(groups, pflag.NewFlagSet(title, pflag.ContinueOnError))
		}
		groups[i].AddFlag(flag)
	}
	return groups
}

// FlagError adds to an error in the flags what the user may have meant, and where to read on.
func FlagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if meant := similarFlags(cmd.Flags(), unknown.GetSpecifiedName()); len(meant) > 0 {
			return fmt.Errorf("%w; did you mean %s? See %s --help", err, strings.Join(meant, " or "), cmd.CommandPath())
		}
	}
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

// similarFlags returns the flags for which typed may be a typo, a part, or the name of the field in a spec.
func similarFlags(flags *pflag.FlagSet, typed string) []string {
	const shortest, most = 3, 3
	plain := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, "-", "")) }
	typed = plain(typed)
	if len(typed) < shortest {
		return nil
	}

	var typos, parts []string
	flags.VisitAll(func(flag *pflag.Flag) {
		name := plain(flag.Name)
		isInTyped := len(name) > shortest && (strings.HasPrefix(typed, name) || strings.HasSuffix(typed, name))
		switch {
		case diag.Similar(typed, name):
			typos = append(typos, "--"+flag.Name)
		case strings.Contains(name, typed) || isInTyped:
			parts = append(parts, "--"+flag.Name)
		}
	})
	if len(typos) == 0 {
		typos = parts
	}
	return typos[:min(len(typos), most)]
}
