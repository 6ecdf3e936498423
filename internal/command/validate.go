package command

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/certlet/certlet/internal/cli/validate"
	"github.com/certlet/certlet/internal/diag"
)

func newValidateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "validate FILE...",
		Short: "Check certlet's objects and annotations in files",
		Long: "Check certlet's objects and annotations in files, offline, as the daemon and certlet inject would.\n" + aboutFiles +
			"References and policies are checked against those files. The exit status is 2 if an object is not valid.",
		Example: "  kustomize build . | certlet validate -",
		Args:    cobra.MinimumNArgs(1),
		RunE:    validateFiles,
	}
}

func validateFiles(cmd *cobra.Command, paths []string) error {
	files, all, err := loadFiles(cmd, paths)
	if err != nil {
		return err
	}

	checker := validate.NewChecker(all)
	var checked, failures int
	for _, file := range files {
		for _, obj := range slices.Concat(file.Objects, file.Others) {
			result, err := checker.Check(obj)
			if result.Ours {
				checked++
			}
			printAbout(cmd, file, obj, "note: ", result.Notes...)
			printAbout(cmd, file, obj, "warning: ", result.Warnings...)
			if err != nil {
				failures++
				printAbout(cmd, file, obj, "", err.Error())
			}
		}
	}

	if failures > 0 {
		return diag.CheckFailed(fmt.Sprintf("objects that are not valid: %d of %d", failures, checked))
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), "valid objects:", checked)
	return err
}
