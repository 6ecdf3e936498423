package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/diag"
)

// defaultWindow is how near an expiry counts as soon. The alert on stored certificates uses the same time.
const defaultWindow = "14d"

type statusOptions struct {
	wait, watch, all bool
	format           statusFormat
	window           time.Duration
}

func newStatusCommand(c *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [[KIND/]NAME]",
		Short: "List every object, or explain why one is or is not Ready",
		Long: "List every Certificate, Issuer, Bundle and Kubeconfig. With a name, explain one down to its cause, and say who uses it.\n" +
			"NAME may be that of any object, Secret, Service or Ingress. A plural such as certificates lists that kind.\n" +
			"An Issuer's page shows its policy, and so which names it signs.\n" +
			"The exit status is 0 if all that is shown is Ready, 2 if not, and 1 if that could not be found out.\n" +
			"With --all it is also 2 if a certificate that is not being renewed expires soon, or has expired.",
		Example: `  # What is there, and what is not Ready?
  certlet status -n team

  # Why is this one not Ready?
  certlet status web-tls

  # Wait until a Service has its certificate, or follow every change.
  certlet status service/web --wait
  certlet status --watch -o wide

  # Also find the certificates that certlet does not renew.
  certlet status --all --expiring-within=30d`,
		SuggestFor:        []string{"get", "list", "describe", "wait"},
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: completeObjects(c, ""),
	}
	var o statusOptions
	cmd.Flags().BoolVar(&o.wait, "wait", false, "Wait until it is Ready for its current spec.")
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "Go on, and show each change, until you interrupt it or --timeout, if given, is over.")
	cmd.Flags().StringVarP((*string)(&o.format), "output", "o", "", "wide, json or yaml. The default is a table, or with a name a page.")
	cmd.Flags().BoolVar(&o.all, "all", false, "Also show every other certificate in the Secrets and ConfigMaps, soonest expiry first.")
	window := cmd.Flags().String("expiring-within", defaultWindow, "With --all, how near an expiry counts as soon.")
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case !slices.Contains([]statusFormat{asText, asWide, asJSON, asYAML}, o.format):
			return fmt.Errorf("--output: %q is not one of wide, json and yaml", o.format)
		case o.watch && (o.wait || o.all):
			return errors.New("--watch cannot be combined with --wait or --all; leave one out")
		case o.all && len(args) > 0:
			return errors.New("--all shows the whole namespace; give either that or a name")
		case !o.all && cmd.Flags().Changed("expiring-within"):
			return errors.New("--expiring-within has no effect without --all; add that")
		}
		if err := (*spec.Duration)(&o.window).UnmarshalText([]byte(*window)); err != nil {
			return fmt.Errorf("--expiring-within: %w", err)
		}
		return nil
	}
	return withTimeout(c, cmd, func(ctx context.Context, w waiter, args []string) error {
		name := strings.Join(args, "/")
		switch {
		case o.watch && cmd.Flags().Changed("timeout"):
			return o.follow(ctx, cmd, w, name)
		case o.watch:
			return o.follow(cmd.Context(), cmd, w, name)
		}
		return o.run(ctx, cmd, w, name)
	})
}

// statusQuery looks for the entries that status shows, and keeps the last that it found.
type statusQuery struct {
	namespace *status.Namespace
	// name is "" for the whole namespace.
	name string
	// onAbsent, if set, is told that there is nothing to show, which then is no failure.
	onAbsent func(status.NotFound)

	survey *status.Survey
	// listsKind is set if name turned out to be a kind, such as certificates.
	listsKind bool
	// entries is nil until a look has succeeded.
	entries []status.Entry
}

// look reads the namespace once. It returns what is not ready, or "".
func (q *statusQuery) look(ctx context.Context) (string, error) {
	survey, err := q.namespace.Survey(ctx)
	if err != nil {
		return "", err
	}

	entries, err := q.find(ctx, survey)
	absent, isAbsent := errors.AsType[status.NotFound](err)
	switch {
	case isAbsent && q.onAbsent != nil:
		q.onAbsent(absent)
		entries = []status.Entry{}
	case isAbsent:
		return absent.Error(), nil
	case err != nil:
		return "", err
	}

	q.survey = survey
	q.entries = entries
	return status.FirstNotReady(entries), nil
}

// find takes the name for a kind only if nothing has that name.
func (q *statusQuery) find(ctx context.Context, survey *status.Survey) ([]status.Entry, error) {
	entries, err := survey.Entries(ctx, q.name)
	_, isAbsent := errors.AsType[status.NotFound](err)
	kind, isKind := status.PluralKind(q.name)
	q.listsKind = isAbsent && isKind
	if !q.listsKind {
		return entries, err
	}
	entries, err = survey.Entries(ctx, "")
	return slices.DeleteFunc(entries, func(e status.Entry) bool { return e.Kind != string(kind) }), err
}

// isPage reports whether the query is about one object, and not a list.
func (q *statusQuery) isPage() bool { return q.name != "" && !q.listsKind }

// check looks once, and fails unless all is ready.
func (q *statusQuery) check(ctx context.Context) error {
	notReady, err := q.look(ctx)
	switch {
	case notReady == "":
		return err
	case q.isPage() && q.entries != nil:
		// The explanation that is printed for a named object says the rest.
		return diag.CheckFailed("not ready")
	default:
		return diag.CheckFailed(notReady)
	}
}

func (o statusOptions) run(ctx context.Context, cmd *cobra.Command, w waiter, name string) error {
	query := &statusQuery{namespace: w.Namespace, name: name}
	if o.all && !o.wait {
		// Other certificates can be checked where no certlet is installed.
		query.onAbsent = func(absent status.NotFound) { cmd.PrintErrln("note:", absent) }
	}

	var result error
	if o.wait {
		result = w.await(ctx, query.look)
	} else {
		result = query.check(ctx)
	}
	if query.entries == nil {
		return result
	}

	if query.isPage() && ctx.Err() == nil {
		// The exit status is about readiness, which is known even if the users are not.
		if err := query.survey.AddUsers(ctx, &query.entries[0]); err != nil {
			cmd.PrintErrln("note: not all that use it could be listed:", diag.Plain(err.Error()))
		}
	}
	printNotes(cmd, query.survey.Unchecked())
	if o.all && ctx.Err() == nil {
		return o.showAll(ctx, cmd, query.survey, query.entries)
	}
	err := o.format.write(cmd.OutOrStdout(), query.entries, query.isPage())
	if name == "" && !o.format.isData() && !o.wait {
		o.hintAtExpiries(ctx, cmd, query.survey, query.entries)
	}
	return errors.Join(err, result)
}

// showAll shows the objects and then the stored certificates, and judges both by their expiry too.
func (o statusOptions) showAll(ctx context.Context, cmd *cobra.Command, survey *status.Survey, entries []status.Entry) error {
	for i := range entries {
		entries[i] = survey.CheckExpiry(entries[i], o.window)
	}
	stored, notes, result := survey.Stored(ctx, o.window)
	printNotes(cmd, notes)
	if notReady := status.FirstNotReady(slices.Concat(entries, stored)); notReady != "" {
		result = errors.Join(result, diag.CheckFailed(notReady))
	}

	err := o.writeAll(cmd.OutOrStdout(), entries, stored)
	return errors.Join(err, result)
}

// writeAll writes one list as JSON or YAML, or as text a table of the objects and a table of the stored certificates.
func (o statusOptions) writeAll(out io.Writer, entries, stored []status.Entry) error {
	if o.format.isData() || len(stored) == 0 {
		// Unlike slices.Concat, append keeps an empty list from becoming null in JSON.
		return o.format.write(out, append(entries, stored...), false)
	}
	if len(entries) > 0 {
		if err := o.format.write(out, entries, false); err != nil {
			return err
		}
		if _, err := fmt.Fprintln(out); err != nil {
			return err
		}
	}
	return status.WriteStoredTable(out, stored, time.Now())
}

// hintAtExpiries notes what only --all would fail on. The output and the exit status stay as scripts know them.
func (o statusOptions) hintAtExpiries(ctx context.Context, cmd *cobra.Command, survey *status.Survey, entries []status.Entry) {
	// The Survey has already noted what this user may not read.
	candidates, _, _ := survey.Stored(ctx, o.window)
	for _, e := range entries {
		if e.Ready {
			candidates = append(candidates, survey.CheckExpiry(e, o.window))
		}
	}

	expiring := slices.DeleteFunc(candidates, func(e status.Entry) bool { return e.Ready })
	if len(expiring) > 0 {
		cmd.PrintErrf("note: certificates that are not being renewed, and end within %s or have ended: %d, such as in %s/%s; "+
			"see them with: certlet status -n %s --all\n", defaultWindow, len(expiring), expiring[0].Kind, expiring[0].Name, survey.Name)
	}
}
