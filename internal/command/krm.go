package command

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/cli/krm"
	"github.com/certlet/certlet/internal/diag"
)

// asKRMFunction lets a command that filters objects from stdin answer a ResourceList with a ResourceList.
func asKRMFunction(cmd *cobra.Command) *cobra.Command {
	filter := cmd.RunE
	cmd.Long += "\nA ResourceList on stdin is answered with one, so that kustomize can run this as a function."
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !slices.Equal(args, []string{"-"}) {
			return filter(cmd, args)
		}
		stdin := cmd.InOrStdin()
		// Input past the limit is passed on for the command to refuse.
		text, err := io.ReadAll(io.LimitReader(stdin, documents.MaxSize+1))
		if err != nil {
			return err
		}
		items, isList := krm.Read(text)
		if !isList {
			cmd.SetIn(io.MultiReader(bytes.NewReader(text), stdin))
			return filter(cmd, args)
		}
		return filterItems(cmd, items, func() error { return filter(cmd, args) })
	}
	return cmd
}

// filterItems runs filter with a ResourceList's items as the command's input, and prints its output as a ResourceList.
func filterItems(cmd *cobra.Command, items []documents.Node, filter func() error) error {
	notes, err := krm.FollowRenames(items)
	if err != nil {
		return diag.CheckFailed(err.Error())
	}
	for _, note := range notes {
		cmd.PrintErrln(note)
	}

	var before, after bytes.Buffer
	if err := documents.Write(&before, items...); err != nil {
		return err
	}
	stdout := cmd.OutOrStdout()
	cmd.SetIn(&before)
	cmd.SetOut(&after)
	refused := filter()
	if refused != nil && !isCheckFailed(refused) {
		return refused
	}

	filtered, err := documents.Read(&after)
	if err != nil {
		return err
	}
	err = krm.Write(stdout, filtered)
	return errors.Join(err, refused)
}
