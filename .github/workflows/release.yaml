# Makes a release when a tag such as v1.2.3 is pushed. CONTRIBUTING.md lists the variables and secrets that this needs.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+", "v[0-9]+.[0-9]+.[0-9]+-*"]

permissions: {}

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    environment: release
    permissions:
      contents: write
    env:
      IMAGE: ${{ vars.IMAGE }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false

    - uses: actions/setup-go@v6
      with:
        go-version-file: go.mod
        # A release takes nothing from a cache that other runs can write.
        cache: false

    - name: Check that users can verify the release
      run: test -s cosign.pub

    - run: make govulncheck

    - name: Log in to the registry
      env:
        USERNAME: ${{ vars.REGISTRY_USERNAME }}
        PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      run: printenv PASSWORD | docker login "${IMAGE%%/*}" --username "$USERNAME" --password-stdin

    # make release installs GoReleaser, Syft, cosign and Helm from conda-forge, with the runner's conda.
    - name: Build, push and sign
      env:
        COSIGN_PRIVATE_KEY: ${{ secrets.COSIGN_PRIVATE_KEY }}
        COSIGN_PASSWORD: ${{ secrets.COSIGN_PASSWORD }}
      run: make release VERSION="$GITHUB_REF_NAME" IMAGE="$IMAGE" PUSH=1 KEY=env://COSIGN_PRIVATE_KEY

    - name: Verify the release as a user would
      run: |
        cosign=$(cd test && go run ./programs/which cosign)
        cd dist
        "$cosign" verify-blob --key ../cosign.pub --insecure-ignore-tlog --bundle SHA256SUMS.sigstore.json SHA256SUMS
        sha256sum --check SHA256SUMS
        "$cosign" verify --key ../cosign.pub --insecure-ignore-tlog "$(cat image.txt)"

    - name: Publish the files
      env:
        GH_TOKEN: ${{ github.token }}
        PRERELEASE: ${{ contains(github.ref_name, '-') }}
      run: |
        gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --prerelease="$PRERELEASE" \
          --notes "The image is \`$(cat dist/image.txt)\`. Read CHANGELOG.md before you upgrade."
