package app

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/cli/status"
)

func newStatusCommand(c *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [KIND/NAME]",
		Short: "Show every object, or explain one down to its cause",
		Long: "Show every object, or explain one down to its cause. NAME may be that of any object, Secret, Service or Ingress.\n" +
			"The exit status is 0 if all that is shown is Ready, 2 if not, and 1 if that could not be found out.",
		Example: `  certlet status -n team
  certlet status web-tls --wait
  certlet status issuer/letsencrypt -o json`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: completeObjects(c, ""),
	}
	wait := cmd.Flags().Bool("wait", false, "Wait until it is Ready for its current spec.")
	format := cmd.Flags().StringP("output", "o", "", "json, or by default text.")

	return withTimeout(c, cmd, func(ctx context.Context, w waiter, args []string) error {
		if *format != "" && *format != "json" {
			return fmt.Errorf("--output: %q is not json", *format)
		}
		var entries []status.Entry
		var unchecked []string
		pending := func(ctx context.Context) (string, error) {
			survey, err := w.Survey(ctx)
			if err != nil {
				return "", err
			}
			found, err := survey.Entries(ctx, strings.Join(args, "/"))
			if absent, ok := errors.AsType[status.NotFound](err); ok {
				return absent.Error(), nil
			} else if err != nil {
				return "", err
			}
			entries, unchecked = found, survey.Unchecked()
			if i := slices.IndexFunc(entries, func(e status.Entry) bool { return !e.Ready }); i >= 0 {
				return entries[i].Summary(), nil
			}
			return "", nil
		}
		var result error
		if *wait {
			result = w.await(ctx, pending)
		} else {
			var state string
			if state, result = pending(ctx); state != "" && len(args) > 0 && entries != nil {
				// The explanation that follows says the rest.
				result = checkFailed("not ready")
			} else if state != "" {
				result = checkFailed(state)
			}
		}
		if entries == nil {
			return result
		}
		for _, note := range unchecked {
			cmd.PrintErrln("note:", note)
		}
		return errors.Join(writeStatus(cmd.OutOrStdout(), entries, len(args) > 0, *format), result)
	})
}

func writeStatus(w io.Writer, entries []status.Entry, named bool, format string) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	switch {
	case format == "json" && named:
		return encoder.Encode(entries[0])
	case format == "json":
		return encoder.Encode(entries)
	case named:
		_, err := io.WriteString(w, entries[0].Tree(time.Now()))
		return err
	}
	return status.WriteTable(w, entries, time.Now())
}

// completeObjects offers the names of one kind or, with none, every Kind/name.
func completeObjects(c *connection, kind objects.Kind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		namespace, err := c.inspect()
		if err != nil || len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		// A shell has no place for an error.
		all, _ := namespace.Objects(cmd.Context())
		var offers []string
		for _, obj := range all.Sorted() {
			if obj.ID.Kind == cmp.Or(kind, objects.Certificate) {
				offers = append(offers, obj.ID.Name)
			} else if kind == "" {
				offers = append(offers, strings.ToLower(obj.ID.String()))
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}
