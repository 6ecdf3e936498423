package command

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/cli/inject"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/replica"
)

func newInjectCommand(c *connection) *cobra.Command {
	var injector inject.Injector
	cmd := &cobra.Command{
		Use:   "inject FILE...",
		Short: "Add the sidecar that gives each pod a certificate of its own",
		Long: "Add the sidecar to each pod template annotated " + names.IdentityAnnotation + `: "true", offline, or update it.` + "\n" +
			aboutFiles + "Other objects pass through, without their comments. --namespace is for objects that name none.\n" +
			"If one cannot take the sidecar, it is named on stderr, nothing is printed, and the exit status is 2.",
		Example: `  certlet inject -n team app.yaml | kubectl apply -n team -f -

  # With a copy of the image, or with a certlet that you built yourself.
  certlet inject -n team --image=registry.example.com/certlet:v1 app.yaml`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, files []string) error {
			injector.Image = strings.TrimSpace(injector.Image)
			if injector.Image == "" {
				return errors.New("give certlet's own image as --image")
			}
			if err := replica.CheckName(injector.Name); err != nil {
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
	cmd.Flags().StringVar(&injector.Image, "image", releasedImage,
		"certlet's image, which also holds the sidecar. A released certlet knows its own.")
	cmd.Flags().StringVar(&injector.Name, "name", names.DefaultInstance, "The --name of the certlet that the pods will ask.")
	return cmd
}

func injectFiles(cmd *cobra.Command, injector inject.Injector, paths []string) error {
	files, _, err := loadFiles(cmd, paths)
	if err != nil {
		return err
	}

	var objects []documents.Node
	var injected bool
	var failures int
	for _, file := range files {
		for _, obj := range file.Objects {
			result, err := injector.Inject(obj)
			objects = append(objects, result.Object)
			injected = injected || result.Injected
			printAbout(cmd, file, obj, "note: ", result.Notes...)
			if err != nil {
				failures++
				printAbout(cmd, file, obj, "", err.Error())
			}
		}
	}

	switch {
	case failures > 0:
		return diag.CheckFailed(fmt.Sprint("objects that cannot take the sidecar: ", failures))
	case !injected:
		cmd.PrintErrf("note: no pod template has the annotation %s: \"true\", so nothing was added\n", names.IdentityAnnotation)
	}
	return documents.Write(cmd.OutOrStdout(), objects...)
}
