package command

import (
	"crypto/x509"
	"fmt"
	"io"
	"os"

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

// readSmallFile reads one byte more than pki.MaxPEM at most, so that a parser can refuse a larger file. The path - is stdin.
func readSmallFile(path string, stdin io.Reader) ([]byte, error) {
	source := stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		source = file
	}
	return io.ReadAll(io.LimitReader(source, pki.MaxPEM+1))
}

// loadCertificates reads PEM or DER. The path - is stdin.
func loadCertificates(path string, stdin io.Reader) ([]*x509.Certificate, error) {
	text, err := readSmallFile(path, stdin)
	if err != nil {
		return nil, err
	}
	certs, err := pki.ParseCertificates(text)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return certs, nil
}
