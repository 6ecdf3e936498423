package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/certlet/certlet/test/programs"
)

// packageChart packages a copy of the chart that names the release's version and image.
func (j *job) packageChart(ctx context.Context) error {
	chart := j.work("chart")
	if err := os.CopyFS(chart, os.DirFS(filepath.Join(j.root, "manifests", "chart"))); err != nil {
		return err
	}
	if j.image != nil {
		if err := setRepository(filepath.Join(chart, "values.yaml"), j.image.Context().Name()); err != nil {
			return err
		}
	}

	// Helm keeps each file's date, so a second build would differ.
	date := time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
	if err := filepath.WalkDir(chart, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Chtimes(path, date, date)
	}); err != nil {
		return err
	}

	helm, err := j.command(ctx, programs.Helm, "package", chart,
		"--version="+strings.TrimPrefix(j.version, "v"), "--app-version="+j.version, "--destination="+j.file(""))
	if err != nil {
		return err
	}
	return programs.Run(helm)
}

// setRepository edits the file as text, to keep the comments that helm show values prints.
func setRepository(path, repository string) error {
	const unset = `repository: ""`
	values, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	before, after, found := strings.Cut(string(values), unset)
	if !found {
		return fmt.Errorf("the chart's values.yaml has no line %s", unset)
	}
	return os.WriteFile(path, fmt.Appendf(nil, "%srepository: %q%s", before, repository, after), 0o644)
}
