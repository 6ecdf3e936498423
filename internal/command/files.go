package command

import (
	"crypto/x509"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/pki"
)

const aboutFiles = "A folder stands for every *.yaml, *.yml and *.json file below it, and - for stdin.\n"

// loadFiles returns the files, and the objects of all of them in one list. It names each skipped file on stderr.
func loadFiles(cmd *cobra.Command, paths []string) (files []documents.File, all []documents.Node, err error) {
	if files, err = documents.Load(paths, cmd.InOrStdin()); err != nil {
		return nil, nil, err
	}
	for _, file := range files {
		all = append(all, file.Objects...)
		if file.Skipped != nil {
			cmd.PrintErrf("%s: note: skipped: %v\n", file.Name, file.Skipped)
		}
	}
	return files, all, nil
}

// loadCertificates reads PEM or DER. The path - is stdin.
func loadCertificates(path string, stdin io.Reader) ([]*x509.Certificate, error) {
	text, err := documents.ReadFile(path, stdin, pki.MaxPEM)
	if err != nil {
		return nil, err
	}
	certs, err := pki.ParseCertificates(text)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return certs, nil
}
