package command

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/kubelet"
)

func newExplainCommand(c *connection) *cobra.Command {
	limits := new(kubelet.Limits)
	cmd := &cobra.Command{
		Use:     "explain-csr NAME",
		Short:   "Show which checks a kubelet's certificate signing request passes or fails",
		Long:    "Show each check on a kubelet's request, passed or failed. Give the daemon's --csr flags. It changes nothing.",
		Example: "  certlet explain-csr csr-4xk2p --csr-ip-ranges=10.0.0.0/16",
		Args:    cobra.ExactArgs(1),
	}
	limits.AddFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := limits.Parse(); err != nil {
			return err
		}
		cluster, err := c.inspect()
		if err != nil {
			return err
		}
		csr, err := cluster.Client.CertificatesV1().CertificateSigningRequests().Get(cmd.Context(), args[0], metav1.GetOptions{})
		if err != nil {
			return err
		}

		results, incomplete := limits.Check(cmd.Context(), csr, kubelet.Nodes(cluster.Client))
		var text strings.Builder
		for _, result := range results {
			if result.Failure == "" {
				fmt.Fprintf(&text, "passed  %s\n", result.Check)
			} else {
				fmt.Fprintf(&text, "FAILED  %s: %s\n", result.Check, result.Failure)
			}
		}
		if !kubelet.Pending(csr) {
			fmt.Fprintf(&text, "It is no longer pending: %s\n", csr.Status.Conditions[0].Type)
		}

		// The checks that were made are shown even if the rest could not be.
		_, err = fmt.Fprint(cmd.OutOrStdout(), text.String())
		switch {
		case incomplete != nil:
			return incomplete
		case err != nil:
			return err
		case results.Failed() != nil:
			return diag.CheckFailed("certlet would leave it pending")
		}
		return nil
	}
	return cmd
}
