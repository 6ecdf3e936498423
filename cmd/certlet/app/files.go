package app

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/cli/convert"
	"github.com/certlet/certlet/internal/cli/validate"
)

func newConvertCommand(c *connection) *cobra.Command {
	return &cobra.Command{
		Use:   "convert FILE...",
		Short: "Turn cert-manager's manifests into certlet's",
		Long: "Turn cert-manager's manifests into certlet's, offline. Other objects pass through, without their comments. - is stdin.\n" +
			"What cannot be converted passes through too; it is named on stderr, and the exit status is 2.",
		Example: "  kubectl get issuers,certificates,ingresses -o yaml | certlet convert - > certlet.yaml",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, files []string) error {
			converter := convert.Converter{Namespace: c.namespace}
			var converted []documents.Node
			failures, err := eachObject(cmd, files, nil, func(obj documents.Node) ([]string, error) {
				result, err := converter.Convert(obj)
				if result.Object.Node != nil {
					converted = append(converted, result.Object)
				}
				return result.Notes, err
			})
			if err == nil {
				err = documents.Write(cmd.OutOrStdout(), converted...)
			}
			if err == nil && failures > 0 {
				return checkFailed(fmt.Sprint("objects that could not be converted: ", failures))
			}
			return err
		},
	}
}

func newValidateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "validate FILE...",
		Short: "Check certlet's objects and annotations in files",
		Long: "Check certlet's objects and annotations in files, offline, as the daemon would. - is stdin.\n" +
			"Certificates are checked against the policies in those files. The exit status is 2 if one is not valid.",
		Example: "  kustomize build . | certlet validate -",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, files []string) error {
			var checked int
			var policies *validate.Policies
			survey := func(all []documents.Node) { policies = validate.NewPolicies(all) }
			failures, err := eachObject(cmd, files, survey, func(obj documents.Node) ([]string, error) {
				ours, err := validate.Object(obj)
				if ours {
					checked++
				}
				if err != nil {
					return nil, err
				}
				return policies.Check(obj)
			})
			if err != nil {
				return err
			} else if failures > 0 {
				return checkFailed(fmt.Sprintf("objects that are not valid: %d of %d", failures, checked))
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "valid objects:", checked)
			return err
		},
	}
}

// eachObject shows survey all the objects in files, then visits each, and prints each note and error with its place.
func eachObject(
	cmd *cobra.Command, files []string, survey func([]documents.Node), visit func(documents.Node) (notes []string, err error),
) (failures int, err error) {
	objects, shown := make([][]documents.Node, len(files)), slices.Clone(files)
	for i, file := range files {
		if file == "-" {
			shown[i] = "stdin"
		}
		if objects[i], err = readFile(file, cmd.InOrStdin()); err != nil {
			return 0, fmt.Errorf("%s: %w", shown[i], err)
		}
	}
	if survey != nil {
		survey(slices.Concat(objects...))
	}
	for i, file := range shown {
		for _, obj := range objects[i] {
			notes, err := visit(obj)
			for _, note := range notes {
				cmd.PrintErrf("%s:%d: %s: note: %s\n", file, obj.Line, obj.Name(), note)
			}
			if err != nil {
				failures++
				cmd.PrintErrf("%s:%d: %s: %v\n", file, obj.Line, obj.Name(), err)
			}
		}
	}
	return failures, nil
}

func readFile(path string, stdin io.Reader) ([]documents.Node, error) {
	if path == "-" {
		return documents.Read(stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	objects, err := documents.Read(file)
	return objects, cmp.Or(err, file.Close())
}
