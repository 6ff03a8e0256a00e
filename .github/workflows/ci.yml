name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: |
            ~/.cargo/registry
            target
          key: test-${{ hashFiles('Cargo.lock', 'test') }}
      - name: Get Node 26 and micromamba
        run: |
          "$CONDA/bin/conda" create -q -y -p "$RUNNER_TEMP/tools" --override-channels -c conda-forge micromamba nodejs=26
          echo "$RUNNER_TEMP/tools/bin" >>"$GITHUB_PATH"
      # The tests try the sandbox with user namespaces and without.
      - run: sudo sysctl -qew kernel.apparmor_restrict_unprivileged_userns=0
      - run: ./test
      - run: target/tools/cargo-deny/bin/cargo-deny check advisories

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: docker build -t git-agent . && docker run --rm git-agent --version

  macos:
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: cargo check --locked -p git-agent
