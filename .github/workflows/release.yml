name: Test and release

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

# Each job asks for what it needs. The jobs that can publish never check out or run the project's code.
permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      # The script installs the servers that the remote tests need only if it runs as root.
      - run: sudo .ci/run

  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Check the tag against the version, and take its notes from the changelog
        if: github.ref_type == 'tag'
        run: |
          version=$(sed -nE 's/^project\(stallwatch VERSION ([0-9.]+).*/\1/p' CMakeLists.txt)
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but the version in CMakeLists.txt is $version."
            exit 1
          fi
          awk -v version="$version" '$1 == "##" { is_wanted = ($2 == version); next } is_wanted' CHANGELOG.md |
            sed "s#](docs/#]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs/#g" > notes.md
          if ! grep -q . notes.md; then
            echo "::error::CHANGELOG.md has no section for $version."
            exit 1
          fi
      - uses: actions/upload-artifact@v7
        if: github.ref_type == 'tag'
        with:
          name: notes
          path: notes.md
          if-no-files-found: error
      # The wheel is built from the sdist, which shows that the sdist is complete.
      - run: pipx run build==1.6.1
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist/
          if-no-files-found: error

  try-wheel:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    strategy:
      matrix:
        python: ["3.10", "3.14"]
    steps:
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist
      - name: Record a job with the installed wheel
        run: |
          pip install dist/*.whl
          stallwatch run -- python -c 'import stallwatch; stallwatch.log(answer=42)'
          python -c 'import stallwatch; assert stallwatch.report().metrics["answer"].last == 42'
          stallwatch top --once

  pypi:
    if: github.ref_type == 'tag'
    needs: [test, try-wheel]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    environment: pypi
    permissions:
      id-token: write # Trusted publishing exchanges this token for a short-lived one.
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1

  github-release:
    needs: pypi
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist
      - uses: actions/download-artifact@v8
        with:
          name: notes
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --title "$GITHUB_REF_NAME" --notes-file notes.md
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
