# Runs the proof of each delivery again, with no secret. `git agent deploy actions` wrote this file.
name: git-agent-verify

on:
  pull_request:
  workflow_dispatch:

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  verify:
    if: startsWith(github.head_ref || github.ref_name, 'task/')
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.event.pull_request.head.sha || github.sha }}
          fetch-depth: 0
          persist-credentials: false
      «prepare»
      - name: Verify
        run: |
          # A person's commit on top has no proof, and only has to pass the gates.
          command=gates
          [ -z "$(git log -1 --format='%(trailers:key=Agent-Gate)')" ] || command=verify
          git-agent "$command" || { [ $? = 3 ] && echo "::warning::A person must look at this change."; }
