package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// settleImage checks the image's name, and that the user may push there. That is better learnt before minutes of compiling.
func (j *job) settleImage(image string) error {
	if image == "" && !j.push {
		return nil
	}
	// With no default registry, a short name is never sent somewhere that the user did not choose.
	tag, err := name.NewTag(image, name.WithDefaultRegistry(""), name.WithDefaultTag(j.version))
	if err != nil || tag.RegistryStr() == "" {
		return fmt.Errorf("IMAGE: %q must name a registry and a repository, such as registry.example.com/certlet", image)
	}
	j.image = &tag
	if !j.push {
		return nil
	}
	if err := remote.CheckPushPermission(tag, authn.DefaultKeychain, remote.DefaultTransport); err != nil {
		return fmt.Errorf("cannot push to %s; check IMAGE, and log in as for docker push: %w", tag.Context(), err)
	}
	return nil
}

// makeImage builds the image, and pushes it or saves it as an OCI layout.
func (j *job) makeImage(ctx context.Context) error {
	platforms, err := j.targets("linux/amd64,linux/arm64", "linux")
	if err != nil {
		return err
	}
	work, err := os.MkdirTemp("", "certlet-image-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()

	index, err := j.index(ctx, platforms, work)
	if err != nil {
		return err
	}
	return j.deliver(ctx, index)
}

// deliver pushes the image or saves it, and prints where it is.
func (j *job) deliver(ctx context.Context, index v1.ImageIndex) error {
	if !j.push {
		return j.saveLayout(index)
	}
	if err := remote.WriteIndex(*j.image, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return err
	}
	pinned, err := j.pinned(index)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(j.out, pinned)
	return err
}

// imageName is the bare version for an image that was given no name.
func (j *job) imageName() string {
	if j.image == nil {
		return j.version
	}
	return j.image.Name()
}

// pinned returns the image's name with its digest.
func (j *job) pinned(index v1.ImageIndex) (string, error) {
	digest, err := index.Digest()
	return fmt.Sprintf("%s@%s", j.imageName(), digest), err
}

func (j *job) saveLayout(index v1.ImageIndex) error {
	dir := filepath.Join(j.dist, "image")
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	saved, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	named := layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": j.imageName()})
	if err := saved.AppendIndex(index, named); err != nil {
		return err
	}
	_, err = fmt.Fprintln(j.out, dir)
	return err
}
