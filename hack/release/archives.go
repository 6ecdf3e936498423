package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
)

// completer is what kubectl runs to complete a plug-in's arguments.
const completer = "#!/bin/sh\nexec kubectl-certlet __complete \"$@\"\n"

// archives writes an archive for each platform, and their checksums.
func (j *job) archives(ctx context.Context) error {
	platforms, err := j.targets("linux/amd64,linux/arm64,darwin/amd64,darwin/arm64", "linux", "darwin")
	if err != nil {
		return err
	}
	license, err := os.ReadFile(filepath.Join(j.root, "LICENSE"))
	if err != nil {
		return err
	}
	var sums []byte
	for _, p := range platforms {
		programs, err := j.programs(ctx, p)
		if err != nil {
			return err
		}
		archive, err := tarball(append(programs,
			entry{name: "LICENSE", mode: 0o644, content: license},
			entry{name: "kubectl-certlet", mode: 0o755, link: "certlet"},
			entry{name: "kubectl_complete-certlet", mode: 0o755, content: []byte(completer)})...)
		if err != nil {
			return err
		}
		name := fmt.Sprintf("certlet_%s_%s_%s.tar.gz", j.version, p.os, p.arch)
		if err := j.save(name, archive); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return j.save("SHA256SUMS", sums)
}

func (j *job) save(name string, content []byte) error {
	if err := os.MkdirAll(j.dist, 0o755); err != nil {
		return err
	}
	path := filepath.Join(j.dist, name)
	if err := os.WriteFile(path, content, 0o644); err != nil {
		return err
	}
	_, err := fmt.Fprintln(j.out, path)
	return err
}
