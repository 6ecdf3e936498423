package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"

	"github.com/certlet/certlet/test/programs"
)

// work returns a path in the folder where a release is put together. .goreleaser.yaml names it too.
func (j *job) work(elem ...string) string {
	return filepath.Join(j.root, "dist", "work", filepath.Join(elem...))
}

// file returns where to write a file of the release that GoReleaser does not make. It lists these in SHA256SUMS.
func (j *job) file(name string) string { return j.work("files", name) }

// makeRelease builds all the files of a release. It pushes the image last, so a failed build publishes nothing.
func (j *job) makeRelease(ctx context.Context) error {
	platforms, err := j.targets("linux/amd64,linux/arm64,darwin/amd64,darwin/arm64", "linux", "darwin")
	if err != nil {
		return err
	}
	linux := slices.DeleteFunc(slices.Clone(platforms), func(p platform) bool { return p.os != "linux" })
	if err := j.checkRelease(linux); err != nil {
		return err
	}

	if err := os.RemoveAll(j.work()); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(j.work()) }()
	if err := os.MkdirAll(j.file(""), 0o755); err != nil {
		return err
	}

	if err := j.packageChart(ctx); err != nil {
		return err
	}
	index, err := j.index(ctx, linux, j.work())
	if err != nil {
		return err
	}
	if j.image != nil {
		if err := j.describeImage(ctx, index); err != nil {
			return err
		}
	}
	if err := j.goReleaser(ctx, platforms); err != nil {
		return err
	}
	if err := j.collect(); err != nil {
		return err
	}
	if j.image == nil {
		return nil
	}
	if err := j.deliver(ctx, index); err != nil {
		return err
	}
	return j.signImage(ctx, index)
}

// checkRelease refuses settings that contradict each other, and says what a trial will lack.
func (j *job) checkRelease(linux []platform) error {
	switch {
	case j.image != nil && j.image.TagStr() != j.version:
		return fmt.Errorf("IMAGE: a release's image is tagged with its version; leave out :%s", j.image.TagStr())
	case j.image != nil && len(linux) == 0:
		return errors.New("PLATFORMS: the image needs a platform with linux for OS; add one, or leave out IMAGE")
	case j.push && j.key == "":
		return errors.New("KEY: a release that is pushed must be signed; name a key of cosign's, such as cosign.key")
	}
	if j.image == nil {
		fmt.Fprintln(os.Stderr, "note: without IMAGE there is no image, and neither the programs nor the chart know one")
	}
	if j.key == "" {
		fmt.Fprintln(os.Stderr, "note: without KEY nothing is signed")
	}
	return nil
}

// describeImage writes the image's digest, and an SBOM for each of its platforms.
func (j *job) describeImage(ctx context.Context, index v1.ImageIndex) error {
	pinned, err := j.pinned(index)
	if err != nil {
		return err
	}
	if err := os.WriteFile(j.file("image.txt"), []byte(pinned+"\n"), 0o644); err != nil {
		return err
	}

	manifest, err := index.IndexManifest()
	if err != nil {
		return err
	}
	for _, one := range manifest.Manifests {
		image, err := index.Image(one.Digest)
		if err != nil {
			return err
		}
		if err := j.writeSBOM(ctx, image, platform{one.Platform.OS, one.Platform.Architecture}); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) writeSBOM(ctx context.Context, image v1.Image, p platform) error {
	// Syft reads a layout only if it holds one image.
	dir := j.work("image_" + p.target())
	saved, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	if err := saved.AppendImage(image); err != nil {
		return err
	}

	syft, err := j.command(ctx, programs.Syft, "oci-dir:"+dir, "--source-name="+j.image.Context().Name(), "--source-version="+j.version,
		"--output=spdx-json="+j.file(fmt.Sprintf("image_%s_%s.sbom.json", j.version, p.target())))
	if err != nil {
		return err
	}
	syft.Env = append(os.Environ(), "SYFT_CHECK_FOR_APP_UPDATE=false")
	return programs.Run(syft)
}

// signImage signs the index, and each platform's image in it. A signature is stored in the registry, so it takes a pushed image.
// Like that of SHA256SUMS, it goes into no transparency log.
func (j *job) signImage(ctx context.Context, index v1.ImageIndex) error {
	if !j.push {
		return nil
	}
	pinned, err := j.pinned(index)
	if err != nil {
		return err
	}
	cosign, err := j.command(ctx, programs.Cosign,
		"sign", "--key="+j.key, "--use-signing-config=false", "--tlog-upload=false", "--recursive", pinned)
	if err != nil {
		return err
	}
	return programs.Run(cosign)
}

// command returns a command that runs in the checkout. It fetches the program if need be.
func (j *job) command(ctx context.Context, p programs.Program, args ...string) (*exec.Cmd, error) {
	path, err := p.Path(ctx)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir = j.root
	return cmd, nil
}
