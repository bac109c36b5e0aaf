name: Release archives

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  archive:
    strategy:
      fail-fast: false
      matrix:
        # A binary needs a C library as new as its builder's, so Linux builds in the Dockerfile's older Debian.
        include:
          - { runner: ubuntu-24.04, container: "rust:1.95-bookworm" }
          - { runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm" }
          - { runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update

      - run: deploy/archive

      - name: Run the archive's binary, and hold its version against the tag
        run: |
          unpacked=$(mktemp -d)
          tar -xzf dist/*.tar.gz --strip-components 1 -C "$unpacked"
          version=$("$unpacked/pubtx" --version)
          if [ "$GITHUB_REF_TYPE" = tag ] && [ "$version" != "pubtx ${GITHUB_REF_NAME#v}" ]; then
            echo "The tag is $GITHUB_REF_NAME, but the binary is $version." >&2
            exit 1
          fi

      - uses: actions/upload-artifact@v7
        with:
          path: dist/*.tar.gz
          archive: false
          if-no-files-found: error
