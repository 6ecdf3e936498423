package command

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/retry"
)

// follow is status --watch. It polls, because an entry also depends on Secrets, Events, the Lease and the time.
func (o statusOptions) follow(ctx context.Context, cmd *cobra.Command, w waiter, name string) error {
	note := func(text string) {
		if !w.said.Has(text) {
			w.said.Insert(text)
			cmd.PrintErrln("note:", text)
		}
	}
	query := &statusQuery{namespace: w.Namespace, name: name, onAbsent: func(absent status.NotFound) { note(absent.Error()) }}
	stream := statusStream{out: cmd.OutOrStdout(), format: o.format}

	for {
		began := time.Now()
		_, err := query.look(ctx)
		switch {
		case err != nil && query.entries == nil:
			return err
		case ctx.Err() != nil:
			return nil
		case err != nil:
			note("what is shown may be out of date, and certlet tries again: " + err.Error())
		}

		for _, unchecked := range query.survey.Unchecked() {
			note(unchecked)
		}
		stream.named = query.isPage()
		if err := stream.show(query.entries); err != nil {
			return err
		}
		if !retry.Sleep(ctx, max(pollBackoff.Longest, pausePerPoll*time.Since(began))) {
			return nil
		}
	}
}

// statusStream writes what has changed from one look to the next.
type statusStream struct {
	out    io.Writer
	format statusFormat
	named  bool

	last      []status.Entry
	hasHeader bool
}

func (s *statusStream) show(entries []status.Entry) error {
	changed := status.Changes(s.last, entries)
	s.last = entries
	isTable := s.format == asWide || (s.format == asText && !s.named)
	if isTable && len(changed) > 0 {
		return s.showRows(changed)
	}

	for _, e := range changed {
		if s.format == asYAML {
			if _, err := io.WriteString(s.out, "---\n"); err != nil {
				return err
			}
		}
		if err := s.format.write(s.out, []status.Entry{e}, true); err != nil {
			return err
		}
	}
	return nil
}

// showRows lays out the changed rows together with all the others, so that the columns stay where they were.
func (s *statusStream) showRows(changed []status.Entry) error {
	var table strings.Builder
	if err := s.format.write(&table, slices.Concat(changed, s.last), false); err != nil {
		return err
	}
	lines := slices.Collect(strings.Lines(table.String()))[:1+len(changed)]
	if s.hasHeader {
		lines = lines[1:]
	}
	s.hasHeader = true
	_, err := io.WriteString(s.out, strings.Join(lines, ""))
	return err
}
