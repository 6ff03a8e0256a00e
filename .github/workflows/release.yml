# A tag such as v0.1.0 becomes a release, which is a draft until all of its files are there.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions: {}

env:
  GH_TOKEN: ${{ github.token }}
  GH_REPO: ${{ github.repository }}

jobs:
  draft:
    permissions: {contents: write}
    runs-on: ubuntu-latest
    steps:
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes

  archive:
    needs: draft
    strategy:
      matrix:
        # An older Ubuntu, so that the program runs with an older C library too.
        include:
          - {runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-latest, target: aarch64-apple-darwin}
          - {runner: macos-latest, target: x86_64-apple-darwin}
    permissions: {contents: write}
    runs-on: ${{ matrix.runner }}
    continue-on-error: ${{ startsWith(matrix.runner, 'macos') }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - env:
          GH_TOKEN: ""
          TARGET: ${{ matrix.target }}
        run: packaging/build "$GITHUB_SERVER_URL/$GH_REPO" --artifacts=local --target="$TARGET" --tag="$GITHUB_REF_NAME"
      - run: gh release upload "$GITHUB_REF_NAME" target/distrib/*.tar.gz* target/distrib/*-dist-manifest.json

  publish:
    needs: archive
    permissions: {contents: write}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      # The installer takes the archives' checksums from these.
      - run: gh release download "$GITHUB_REF_NAME" --dir target/distrib
      - env:
          GH_TOKEN: ""
        run: packaging/build "$GITHUB_SERVER_URL/$GH_REPO" --artifacts=global --tag="$GITHUB_REF_NAME"
      - run: |
          gh release upload "$GITHUB_REF_NAME" target/distrib/git-agent-installer.sh
          gh release edit "$GITHUB_REF_NAME" --draft=false
