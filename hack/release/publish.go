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

// image builds the image, and pushes it or saves it as an OCI layout.
func (j *job) image(ctx context.Context, image string, push bool) error {
	platforms, err := j.targets("linux/amd64,linux/arm64", "linux")
	if err != nil {
		return err
	}
	// With no default registry, a short name is never sent somewhere that the user did not choose.
	tag, err := name.NewTag(image, name.WithDefaultRegistry(""), name.WithDefaultTag(j.version))
	if (push || image != "") && (err != nil || tag.RegistryStr() == "") {
		return fmt.Errorf("IMAGE: %q must name a registry and a repository, such as registry.example.com/certlet", image)
	}
	if push {
		// Better to learn of a missing login before minutes of compiling.
		if err := remote.CheckPushPermission(tag, authn.DefaultKeychain, remote.DefaultTransport); err != nil {
			return fmt.Errorf("cannot push to %s; check IMAGE, and log in as for docker push: %w", tag.Context(), err)
		}
	}
	index, err := j.index(ctx, platforms)
	if err != nil {
		return err
	}
	switch {
	case push:
		return j.push(ctx, index, tag)
	case image == "":
		return j.saveLayout(index, j.version)
	}
	return j.saveLayout(index, tag.Name())
}

func (j *job) push(ctx context.Context, index v1.ImageIndex, tag name.Tag) error {
	if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(j.out, "%s@%s\n", tag.Name(), digest)
	return err
}

func (j *job) saveLayout(index v1.ImageIndex, ref string) error {
	dir := filepath.Join(j.dist, "image")
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	saved, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	if err := saved.AppendIndex(index, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": ref})); err != nil {
		return err
	}
	_, err = fmt.Fprintln(j.out, dir)
	return err
}
