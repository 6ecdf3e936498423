package command

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/certlet/certlet/internal/cli/help"
)

const rootExample = `  # A certificate for a Service, in the Secret web-tls.
  kubectl annotate service web certlet.io/serving-cert-secret=web-tls
  certlet status service/web --wait

  # A private CA that signs only some names, and a certificate from it.
  certlet create issuer corp --root --allow-dns-names='*.example.com'
  certlet create certificate shop --issuer=corp --dns-names=shop.example.com

  # Let another namespace use that CA.
  certlet tenant --help

  # What is not Ready, and why? What is in a Secret?
  certlet status
  certlet status shop
  certlet inspect secret/shop-tls

  # Install certlet in a namespace.
  certlet manifests -n team --image=registry.example.com/certlet:v1 | kubectl apply -f -`

// commandGroup is a heading of certlet --help, and the names of the commands below it.
type commandGroup struct {
	title    string
	commands []string
}

func commandGroups() []commandGroup {
	return []commandGroup{
		{"Everyday commands", []string{"create", "status", "inspect", "renew"}},
		{"Commands for a CA", []string{"tenant", "rotate-ca", "revoke", "csr"}},
		{"Commands to install and operate certlet", []string{"manifests", "rbac", "check", "version", "backup", "purge", "explain-csr"}},
		{"Commands for files, which need no cluster", []string{"validate", "convert", "inject", "schema"}},
		{"Other commands", []string{"completion"}},
	}
}

// arrangeHelp puts the commands into their groups, and has each mistake in a command line point to the help.
func arrangeHelp(root *cobra.Command) {
	root.SetUsageFunc(help.Usage)
	root.SetFlagErrorFunc(help.FlagError)
	for _, group := range commandGroups() {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		if slices.Contains(group.commands, "completion") {
			// cobra adds this command when it runs.
			root.SetCompletionCommandGroupID(group.title)
		}
		for _, cmd := range root.Commands() {
			if slices.Contains(group.commands, cmd.Name()) {
				cmd.GroupID = group.title
			}
		}
	}
	explainArguments(root)
}

// explainArguments adds a command's form to the error for a wrong number of arguments.
func explainArguments(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		explainArguments(cmd)
		check := cmd.Args
		if check == nil {
			continue
		}
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			if err := check(cmd, args); err != nil {
				return fmt.Errorf("%w; the form is %q, see %s --help", err, cmd.UseLine(), cmd.CommandPath())
			}
			return nil
		}
	}
}
