package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/cli/inspect"
	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/handshake"
	"github.com/certlet/certlet/internal/network"
	"github.com/certlet/certlet/internal/pki"
)

// inspection is one run of certlet inspect.
type inspection struct {
	cmd        *cobra.Command
	connection *connection
	dial       network.DialFunc

	caFile, crlFile, passwordFile, serverName string
}

func newInspectCommand(c *connection, dial network.DialFunc) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect (secret/NAME, FILE or HOST:PORT)",
		Short: "Show the certificates in a Secret or a file, or from a server, and whether they verify",
		Long: "Show each certificate's names, dates, key and fingerprints, and whether it verifies or is revoked. No private key is shown.\n" +
			"It also takes configmap/NAME, or the name of an object. A file may be PEM, DER, PKCS#7, PKCS#12, JKS, a CRL, a kubeconfig,\n" +
			"a Secret's manifest or a backup, and - is stdin. For a file or a server, the cluster is asked only if you give --namespace.\n" +
			"The exit status is 2 if something does not verify, is revoked or is damaged.",
		Example: `  certlet inspect secret/web-tls
  certlet inspect keystore.p12 --password-file=password.txt --ca-file=ca.crt

  # Does a server, behind kubectl port-forward, have a good certificate from one of this namespace's CAs?
  certlet inspect localhost:8443 --server-name=web.team.svc -n team`,
		SuggestFor: []string{"show", "view", "verify", "decode"},
		Args:       cobra.RangeArgs(1, 2),
	}
	in := &inspection{cmd: cmd, connection: c, dial: dial}
	cmd.Flags().StringVar(&in.caFile, "ca-file", "",
		"Verify with the roots in this `FILE`. The default is those that come with the certificate, or else the namespace's and this machine's.")
	cmd.Flags().StringVar(&in.crlFile, "crl-file", "", "Also look for the certificates in the CRLs of this `FILE`.")
	cmd.Flags().StringVar(&in.passwordFile, "password-file", "", "A `FILE` whose first line is the password of a PKCS#12 file.")
	cmd.Flags().StringVar(&in.serverName, "server-name", "", "The `NAME` to ask a server for, and to verify. The default is its HOST.")
	timeout := &timeoutFlag{limit: time.Minute, remedy: "give a limit such as 30s"}
	timeout.addTo(cmd, "How long to wait for the cluster or the server.")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		argument := strings.Join(args, "/")
		if len(args) > 1 && !status.NamesAResource(argument) {
			return errors.New("inspect takes one file, server or object at a time, such as secret/NAME or secret NAME")
		}
		return timeout.run(cmd.Context(), func(ctx context.Context) error { return in.run(ctx, argument) })
	}
	return cmd
}

func (in *inspection) run(ctx context.Context, argument string) error {
	judge, err := in.newJudge()
	if err != nil {
		return err
	}
	subjects, inCluster, err := in.read(ctx, argument)
	if err != nil {
		return err
	}
	if inCluster || in.connection.flags.Changed("namespace") {
		if err := in.askNamespace(ctx, judge); err != nil {
			return err
		}
	}

	var reports, problems []string
	for _, subject := range subjects {
		subject.ServerName = cmp.Or(in.serverName, subject.ServerName)
		report, more := judge.Report(ctx, subject)
		reports = append(reports, report)
		problems = append(problems, more...)
	}
	if _, err := io.WriteString(in.cmd.OutOrStdout(), strings.Join(reports, "\n")); err != nil || len(problems) == 0 {
		return err
	}
	return diag.CheckFailed(pki.Summary(problems))
}

func (in *inspection) newJudge() (judge *inspect.Judge, err error) {
	judge = &inspect.Judge{Now: time.Now()}
	if in.cmd.Flags().Changed("ca-file") {
		if judge.Roots, err = loadCertificates(in.caFile, in.cmd.InOrStdin()); err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
	}
	if !in.cmd.Flags().Changed("crl-file") {
		return judge, nil
	}

	data, err := documents.ReadFile(in.crlFile, in.cmd.InOrStdin(), pki.MaxPEM)
	if err != nil {
		return nil, fmt.Errorf("--crl-file: %w", err)
	}
	if judge.Lists, err = pki.ParseCRLs(data); err != nil {
		return nil, fmt.Errorf("--crl-file: %s %w", in.crlFile, err)
	}
	if len(judge.Lists) == 0 {
		return nil, fmt.Errorf("--crl-file: %s holds no CRL", in.crlFile)
	}
	return judge, nil
}

func (in *inspection) askNamespace(ctx context.Context, judge *inspect.Judge) error {
	namespace, err := in.connection.inspect()
	if err != nil {
		return err
	}
	err = judge.LearnFrom(ctx, namespace)
	if apierrors.IsForbidden(err) {
		in.cmd.PrintErrln("note: you may not list Secrets, so the namespace's roots and its records of what is revoked were not read")
		return nil
	}
	return err
}

// read finds out what the argument names. A file that exists comes first, since ./NAME and secret/NAME can say which is meant.
func (in *inspection) read(ctx context.Context, argument string) (_ []inspect.Subject, inCluster bool, _ error) {
	passwords, err := in.passwords()
	if err != nil {
		return nil, false, fmt.Errorf("--password-file: %w", err)
	}
	if argument == "-" {
		subjects, err := inspect.FromFile("stdin", in.cmd.InOrStdin(), passwords)
		return subjects, false, err
	}
	info, notAFile := os.Stat(argument)
	if notAFile == nil && !info.IsDir() {
		subjects, err := readSubjects(argument, passwords)
		return subjects, false, err
	}
	if host, port, isServer := serverAddress(argument); isServer {
		subject, err := in.readServer(ctx, host, port)
		return []inspect.Subject{subject}, false, err
	}
	if strings.ContainsAny(argument, `/\`) && !status.NamesAResource(argument) {
		return nil, false, cmp.Or(notAFile, fmt.Errorf("%s is a folder; name a file in it", argument))
	}

	namespace, err := in.connection.inspect()
	if err != nil {
		return nil, false, fmt.Errorf("%s is no file and no HOST:PORT, and %w", argument, err)
	}
	subject, err := inspect.FromCluster(ctx, namespace, argument, passwords)
	return []inspect.Subject{subject}, true, err
}

func readSubjects(path string, passwords []string) ([]inspect.Subject, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return inspect.FromFile(path, file, passwords)
}

func (in *inspection) readServer(ctx context.Context, host, port string) (inspect.Subject, error) {
	target := handshake.Target{Address: net.JoinHostPort(host, port), ServerName: cmp.Or(in.serverName, host)}
	chain, err := handshake.Served(ctx, in.dial, target)
	if errors.Is(err, handshake.ErrUnreachable) && (strings.HasSuffix(host, ".svc") || strings.Contains(host, ".svc.")) {
		err = fmt.Errorf("%w; from outside the cluster, use kubectl port-forward and --server-name", err)
	}
	if err != nil {
		return inspect.Subject{}, fmt.Errorf("%s: %w", target.Address, err)
	}
	return inspect.FromServer(target.Address, target.ServerName, chain), nil
}

// serverAddress reads HOST:PORT, or an https URL.
func serverAddress(argument string) (host, port string, ok bool) {
	if parsed, err := url.Parse(argument); err == nil && parsed.Scheme == "https" && parsed.Hostname() != "" {
		return parsed.Hostname(), cmp.Or(parsed.Port(), "443"), true
	}
	host, port, err := net.SplitHostPort(argument)
	if err != nil || host == "" || strings.Contains(host, "/") {
		return "", "", false
	}
	_, err = strconv.ParseUint(port, 10, 16)
	return host, port, err == nil
}

// passwords returns the first line of --password-file, and the whole file, since a Secret's password may end in a line break.
func (in *inspection) passwords() ([]string, error) {
	if !in.cmd.Flags().Changed("password-file") {
		return nil, nil
	}
	data, err := documents.ReadFile(in.passwordFile, in.cmd.InOrStdin(), pki.MaxPEM)
	if err != nil {
		return nil, err
	}
	text, err := pki.DecodeText(data)
	line, _, _ := strings.Cut(string(text), "\n")
	return []string{strings.TrimSuffix(line, "\r"), string(text)}, err
}
