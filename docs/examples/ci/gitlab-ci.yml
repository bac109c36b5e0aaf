# Save as .gitlab-ci.yml.
# It needs the masked variables PUBTX_KEY, FORGE_TOKEN and PUSH_TOKEN, and the variable PUBTX_ARCHIVE.
publish:
  image: buildpack-deps:trixie-scm # has git and curl
  rules:
    - if: $CI_COMMIT_TAG =~ /^v/
  script:
    - pubtx=$(mktemp -d) && export PATH="$pubtx:$PATH"
    - curl -fsSL "$PUBTX_ARCHIVE" | tar -xzf - --strip-components 1 -C "$pubtx"

    # Put your own build here. A rerun must give the same bytes.
    - mkdir -p dist && git archive -o "dist/demo-$CI_COMMIT_TAG.tar.gz" HEAD

    # The job's token cannot push by default, so PUSH_TOKEN is an access token with the scope write_repository. Leave
    # this line out if "Allow Git push requests to the repository" is on, in Settings > CI/CD > Job token permissions.
    - git remote set-url --push origin "$CI_SERVER_PROTOCOL://oauth2:$PUSH_TOKEN@$CI_SERVER_FQDN/$CI_PROJECT_PATH.git"

    - TAG=$CI_COMMIT_TAG pubtx apply release.toml --config pubtx.toml
