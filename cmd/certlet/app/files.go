package app

import (
	"cmp"
	"fmt"
	"io"
	"os"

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
			failures, err := eachObject(cmd, files, func(obj documents.Node) ([]string, error) {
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
			"The exit status is 2 if one is not valid.",
		Example: "  kustomize build . | certlet validate -",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, files []string) error {
			var checked int
			failures, err := eachObject(cmd, files, func(obj documents.Node) ([]string, error) {
				ours, err := validate.Object(obj)
				if ours {
					checked++
				}
				return nil, err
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

// eachObject visits the objects in files, and shows each note and error with its place.
func eachObject(cmd *cobra.Command, files []string, visit func(documents.Node) (notes []string, err error)) (failures int, err error) {
	for _, file := range files {
		objects, err := readFile(file, cmd.InOrStdin())
		if file == "-" {
			file = "stdin"
		}
		if err != nil {
			return 0, fmt.Errorf("%s: %w", file, err)
		}
		for _, obj := range objects {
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
