package main

import (
	"bytes"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	layers "github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// user is a number, since the kubelet cannot check runAsNonRoot against a name.
const user = "65532:65532"

// index compiles the programs for each platform into work, and returns the image of them all.
func (j *job) index(ctx context.Context, platforms []platform, work string) (v1.ImageIndex, error) {
	license, err := os.ReadFile(filepath.Join(j.root, "LICENSE"))
	if err != nil {
		return nil, err
	}
	base, err := layer(
		entry{name: "LICENSE", mode: 0o644, content: license},
		entry{name: "etc/", mode: 0o755},
		entry{name: "etc/ssl/", mode: 0o755},
		entry{name: "etc/ssl/certs/", mode: 0o755},
		entry{name: "etc/ssl/certs/ca-certificates.crt", mode: 0o644, content: publicRoots()})
	if err != nil {
		return nil, err
	}
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, p := range platforms {
		var programs []entry
		for _, name := range []string{"certlet", "certlet-agent"} {
			program, err := j.compile(ctx, name, p, work)
			if err != nil {
				return nil, err
			}
			programs = append(programs, program)
		}
		image, err := j.assemble(p, base, programs)
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: p.os, Architecture: p.arch}},
		})
	}
	return index, nil
}

func (j *job) assemble(p platform, base v1.Layer, programs []entry) (v1.Image, error) {
	top, err := layer(programs...)
	if err != nil {
		return nil, err
	}
	scratch := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(scratch, &v1.ConfigFile{
		OS: p.os, Architecture: p.arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: user, Entrypoint: []string{"/certlet"}, Labels: map[string]string{
			"org.opencontainers.image.title":    "certlet",
			"org.opencontainers.image.version":  j.version,
			"org.opencontainers.image.licenses": "Apache-2.0",
		}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, base, top)
}

func layer(entries ...entry) (v1.Layer, error) {
	archive, err := tarball(entries...)
	if err != nil {
		return nil, fmt.Errorf("packing a layer: %w", err)
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }
	return layers.LayerFromOpener(open, layers.WithMediaType(types.OCILayer))
}

// publicRoots is what certlet verifies ACME servers and DNS providers against.
func publicRoots() (roots []byte) {
	for root := range bundle.Roots() {
		// PEM cannot say that a root is trusted only in part.
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
