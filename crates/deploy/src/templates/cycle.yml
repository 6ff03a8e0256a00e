# Works through the board. `git agent deploy actions` wrote this file.
name: git-agent-cycle

on:
  schedule:
    - cron: «cron»
  push:
    branches: [«base»]
    paths: [TASKS.md, "tasks/**"]
  issues:
    types: [opened, reopened, edited, labeled]
  issue_comment:
    types: [created]
  pull_request_review:
    types: [submitted]
  workflow_dispatch:

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  # By this name, the fleet knows that the job's result says nothing of a commit.
  git-agent-cycle:
    # An event only wakes the fleet, which then asks the forge who may give it work.
    if: >-
      (!github.event.pull_request || github.event.pull_request.head.repo.full_name == github.repository) &&
      (!github.event.issue || github.event.sender.type != 'Bot' && (github.event.issue.pull_request ||
      contains(github.event.issue.labels.*.name, «label») ||
      contains(github.event.issue.body, «mention») || contains(github.event.comment.body, «mention»)))
    runs-on: ubuntu-latest
    timeout-minutes: 75
    strategy:
      fail-fast: false
      matrix:
        worker: «workers»
    # Leases make overlaps safe. This only keeps them few.
    concurrency:
      group: git-agent-cycle-${{ matrix.worker }}
      cancel-in-progress: false
    permissions:
      contents: write
      pull-requests: write
      issues: write
      checks: read
      statuses: read
      # To start the checks that this job's own token does not. With an app or GIT_AGENT_TOKEN, `read` is enough.
      actions: write
    env:
      HAS_TOKEN: ${{ vars.GIT_AGENT_APP_CLIENT_ID != '' || secrets.GIT_AGENT_TOKEN != '' }}
    steps:
      # Never the code of a pull request.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: «base»
          persist-credentials: false
      «prepare»
      - id: app
        if: vars.GIT_AGENT_APP_CLIENT_ID != ''
        uses: actions/create-github-app-token@bcd2ba49218906704ab6c1aa796996da409d3eb1 # v3.2.0
        with:
          client-id: ${{ vars.GIT_AGENT_APP_CLIENT_ID }}
          private-key: ${{ secrets.GIT_AGENT_APP_KEY }}
          «owner»
          permission-contents: write
          permission-pull-requests: write
          permission-issues: write
          permission-checks: read
          permission-statuses: read
          permission-actions: read
      # It hands its work over before an app's token ends, after an hour.
      - name: Work
        env:
          GITHUB_TOKEN: ${{ steps.app.outputs.token || secrets.GIT_AGENT_TOKEN || github.token }}
          «keys»
          LLM_MODEL: ${{ vars.LLM_MODEL }}
          GIT_AGENT_DISPATCH: «dispatch»
          GIT_AGENT_SETTINGS: «settings»
        run: |
          exec git-agent run --time-limit 3000«arguments»
