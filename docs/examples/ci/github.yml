# Save as .github/workflows/publish.yml, or as .gitea/workflows/publish.yml.
# It needs the secrets PUBTX_KEY and FORGE_TOKEN, and the variable PUBTX_ARCHIVE.
name: Publish

on:
  push:
    tags: ["v*"]

permissions:
  contents: write # to push the ledger

jobs:
  publish:
    runs-on: ubuntu-latest
    steps:
      # pubtx pushes with the credentials that this leaves, so keep persist-credentials on.
      - uses: actions/checkout@v5

      - name: Install pubtx
        env:
          PUBTX_ARCHIVE: ${{ vars.PUBTX_ARCHIVE }}
        run: |
          mkdir -p "$RUNNER_TEMP/pubtx"
          curl -fsSL "$PUBTX_ARCHIVE" | tar -xzf - --strip-components 1 -C "$RUNNER_TEMP/pubtx"
          echo "$RUNNER_TEMP/pubtx" >>"$GITHUB_PATH"

      # Put your own build here. A rerun must give the same bytes.
      - name: Build
        run: mkdir -p dist && git archive -o "dist/demo-$GITHUB_REF_NAME.tar.gz" HEAD

      - name: Publish
        env:
          PUBTX_KEY: ${{ secrets.PUBTX_KEY }}
          FORGE_TOKEN: ${{ secrets.FORGE_TOKEN }}
        run: TAG=$GITHUB_REF_NAME pubtx apply release.toml --config pubtx.toml
