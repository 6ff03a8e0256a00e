name: git-agent
description: Work through a task list, and open pull requests that prove they work; or verify any pull request
branding: {icon: git-pull-request, color: green}

inputs:
  args:
    description: The arguments, one on each line. With none, git-agent is only installed. Ignored if `verify` is true
    default: |
      run
      --time-limit=3000
  token:
    description: It must be able to write contents, pull requests and issues. With `verify`, it is used only for the comment
    default: ${{ github.token }}
  verify:
    description: If true, verify the pull request against its base instead of running `args`. Needs no model
    default: "false"
  kind:
    description: With `verify`, the kind of change. One of feature, bugfix, refactor, test, docs and chore
    default: feature
  checks:
    description: With `verify`, commands that must pass, one on each line
    default: ""
  revision:
    description: With `verify`, the commit to verify. The default is the head of the pull request, else HEAD
    default: ""
  base:
    description: With `verify`, the branch or commit to compare with. The default is the base branch of the pull request
    default: ""
  comment:
    description: With `verify`, whether to keep the verdict in a comment on the pull request
    default: "true"
  fail-on-needs-review:
    description: With `verify`, whether the outcome needs-review fails the job
    default: "true"

outputs:
  outcome:
    description: With `verify`, one of verified, needs-review, failed and error
    value: ${{ steps.verify.outputs.outcome }}
  report:
    description: With `verify`, the path of a file that has the verdict as Markdown
    value: ${{ steps.verify.outputs.report }}

runs:
  using: composite
  steps:
    - name: Install git-agent
      shell: bash
      env:
        SOURCE: ${{ github.server_url }}/${{ github.action_repository || github.repository }}
      run: |
        VERSION=$(sed -n 's/^version = "\(.*\)"/\1/p' "$GITHUB_ACTION_PATH/Cargo.toml")
        . "$GITHUB_ACTION_PATH/crates/deploy/src/templates/install.sh"
    - name: Run git-agent
      if: inputs.args != '' && inputs.verify == 'false'
      shell: bash
      env:
        ARGS: ${{ inputs.args }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        mapfile -t args < <(grep . <<<"$ARGS")
        exec git-agent "${args[@]}"
    # This step runs the project's code, so it gets no token.
    - name: Verify the pull request
      id: verify
      if: inputs.verify != 'false'
      shell: bash
      env:
        VERIFY: ${{ inputs.verify }}
        KIND: ${{ inputs.kind }}
        CHECKS: ${{ inputs.checks }}
        REVISION: ${{ inputs.revision || github.event.pull_request.head.sha }}
        BASE: ${{ inputs.base }}
        COMMENT: ${{ inputs.comment }}
        FAIL_ON_NEEDS_REVIEW: ${{ inputs.fail-on-needs-review }}
      run: bash "$GITHUB_ACTION_PATH/action/verify.sh"
    - name: Comment on the pull request
      if: inputs.verify != 'false' && inputs.comment == 'true' && github.event.pull_request.number
      shell: bash
      env:
        TOKEN: ${{ inputs.token }}
        PULL_NUMBER: ${{ github.event.pull_request.number }}
        REPORT: ${{ steps.verify.outputs.report }}
      run: bash "$GITHUB_ACTION_PATH/action/comment.sh"
    - name: Set the job's status
      if: inputs.verify != 'false'
      shell: bash
      env:
        EXIT_CODE: ${{ steps.verify.outputs.exit-code }}
      run: exit "${EXIT_CODE:-1}"
