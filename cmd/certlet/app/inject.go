package app

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/cli/inject"
)

func newInjectCommand(c *connection) *cobra.Command {
	var injector inject.Injector
	cmd := &cobra.Command{
		Use:   "inject --image=IMAGE FILE...",
		Short: "Add the sidecar that gives each pod a certificate of its own",
		Long: "Add the sidecar to each pod template annotated " + names.IdentityAnnotation + `: "true", offline, or update it. - is stdin.` +
			"\nOther objects pass through, without their comments. --namespace is for objects that name none.\n" +
			"If one cannot take the sidecar, it is named on stderr, nothing is printed, and the exit status is 2.",
		Example: "  certlet inject -n team --image=registry.example.com/certlet:v1 app.yaml | kubectl apply -n team -f -",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, files []string) error {
			if injector.Image = strings.TrimSpace(injector.Image); injector.Image == "" {
				return errors.New("give certlet's own image as --image")
			}
			if err := checkName(injector.Name); err != nil {
				return err
			}
			if c.flags.Changed("namespace") {
				if err := c.checkNamespace(); err != nil {
					return err
				}
			}
			injector.Namespace = c.namespace
			return injectFiles(cmd, injector, files)
		},
	}
	cmd.Flags().StringVar(&injector.Image, "image", "", "certlet's image, which also holds the sidecar.")
	cmd.Flags().StringVar(&injector.Name, "name", names.DefaultInstance, "The --name of the certlet that the pods will ask.")
	return cmd
}

func injectFiles(cmd *cobra.Command, injector inject.Injector, files []string) error {
	var objects []documents.Node
	var injected bool
	failures, err := eachObject(cmd, files, nil, func(obj documents.Node) ([]string, error) {
		result, err := injector.Inject(obj)
		objects, injected = append(objects, result.Object), injected || result.Injected
		return result.Notes, err
	})
	switch {
	case err != nil:
		return err
	case failures > 0:
		return checkFailed(fmt.Sprint("objects that cannot take the sidecar: ", failures))
	case !injected:
		cmd.PrintErrf("note: no pod template has the annotation %s: \"true\", so nothing was added\n", names.IdentityAnnotation)
	}
	return documents.Write(cmd.OutOrStdout(), objects...)
}
