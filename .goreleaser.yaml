# make release runs GoReleaser with this file. Before that, it puts what GoReleaser cannot make in dist/work: see hack/release.
version: 2
project_name: certlet
dist: dist/work/goreleaser

# GoReleaser only writes files, so a trial and a real release take the same path. The workflow publishes them.
# The version comes from make release. GoReleaser's own .Tag is v0.0.0 in a checkout with no remote, and in a source archive.
snapshot:
  version_template: '{{ trimprefix .Env.VERSION "v" }}'
release:
  disable: true
changelog:
  disable: true

builds:
- main: ./cmd/certlet
  # make release replaces this line with its PLATFORMS.
  targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]
  # These flags, GOFLAGS and CGO_ENABLED are those of make image, so an archive and the image hold the same program.
  ldflags: ["{{ .Env.LDFLAGS }}"]
  # This is the date of the other files below. GoReleaser 2.11 ignores the mtime in builds_info.
  mod_timestamp: "946684800"

# No file keeps its owner, mode or date, so that a second build gives the same archive.
archives:
- id: whole
  name_template: "certlet_{{ .Env.VERSION }}_{{ .Os }}_{{ .Arch }}"
  builds_info: &program {owner: root, group: root, mode: 0755, mtime: "2000-01-01T00:00:00Z"}
  files:
  - src: LICENSE
    info: &text {owner: root, group: root, mode: 0644, mtime: "2000-01-01T00:00:00Z"}
  # The link kubectl-certlet, and on Linux certlet-agent. As a second build, the agent would come before or after certlet by chance.
  - {src: "dist/work/{{ .Os }}_{{ .Arch }}/*", strip_parent: true, info: *program}
  - {src: hack/release/kubectl_complete-certlet, strip_parent: true, info: *program}
  - {src: manifests/helm-plugin/plugin.yaml, dst: helm-plugin/plugin.yaml, info: *text}
  - {src: manifests/helm-plugin/post-render, dst: helm-plugin/post-render, info: *program}
# krew refuses an archive that holds a symbolic link.
- id: krew
  name_template: "kubectl-certlet_{{ .Env.VERSION }}_{{ .Os }}_{{ .Arch }}"
  builds_info: *program
  files:
  - {src: LICENSE, info: *text}

krews:
- ids: [krew]
  homepage: https://github.com/certlet/certlet
  url_template: "https://github.com/certlet/certlet/releases/download/{{ .Env.VERSION }}/{{ .ArtifactName }}"
  short_description: Manage a namespace's certificates with certlet
  description: |
    certlet gives one namespace its certificates, trust bundles and kubeconfigs.
    This plug-in installs it, shows its status, and renews, revokes and rotates.
  skip_upload: true

sboms:
- ids: [whole]
  documents: ["{{ .ArtifactName }}.sbom.json"]
  args: [$artifact, "--source-version={{ .Env.VERSION }}", --output, spdx-json=$document]
  env: [SYFT_CHECK_FOR_APP_UPDATE=false]

checksum:
  name_template: SHA256SUMS
  # The chart, and the image's digest and SBOMs.
  extra_files:
  - glob: dist/work/files/*

signs:
- artifacts: checksum
  cmd: cosign
  signature: ${artifact}.sigstore.json
  args: [sign-blob, "--key={{ .Env.KEY }}", --use-signing-config=false, --tlog-upload=false, "--bundle=${signature}", "${artifact}"]
