#!/usr/bin/env bash
# Runs `git-agent verify` for action.yml, and writes the job summary and the outputs outcome, report and exit-code.
# No verdict fails this step, so that the comment is posted. The action's last step exits with exit-code.
set -euo pipefail

require_boolean() {
  local input_name=$1 value=$2
  if [ "$value" != true ] && [ "$value" != false ]; then
    echo "::error::The input $input_name must be true or false."
    exit 2
  fi
}
require_boolean verify "$VERIFY"
require_boolean comment "$COMMENT"
require_boolean fail-on-needs-review "$FAIL_ON_NEEDS_REVIEW"

base=${BASE:-${GITHUB_BASE_REF:+refs/remotes/origin/$GITHUB_BASE_REF}}
if [ -z "$base" ]; then
  echo "::error::This event has no pull request, so the input base is required."
  exit 2
fi
arguments=(verify --markdown "--base=$base" "--kind=${KIND:-feature}")
while IFS= read -r check; do
  if [[ $check =~ [^[:space:]] ]]; then
    arguments+=("--check=$check")
  fi
done <<<"${CHECKS:-}"

report=$(mktemp "$RUNNER_TEMP/git-agent-verify.XXXXXX")
# The runner must not read the project's output as workflow commands.
resume_token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "::stop-commands::$resume_token"
exit_code=0
git-agent "${arguments[@]}" -- "${REVISION:-HEAD}" >"$report" || exit_code=$?
cat "$report"
echo "::$resume_token::"

case $exit_code in
  0) outcome=verified ;;
  1) outcome=failed ;;
  3) outcome=needs-review ;;
  *) outcome=error ;;
esac
# This text replaces the verdict of an earlier commit in the comment.
if [ "$outcome" = error ] || [ ! -s "$report" ]; then
  outcome=error
  exit_code=2
  printf '%s\n' '<!-- git-agent verify -->' "**No verdict.** git-agent could not verify this commit; see the job's log." >"$report"
fi
cat "$report" >>"$GITHUB_STEP_SUMMARY"

if [ "$outcome" = error ]; then
  echo "::error::git-agent gave no verdict. If a commit is missing, check out with fetch-depth: 0."
elif [ "$outcome" = needs-review ] && [ "$FAIL_ON_NEEDS_REVIEW" = false ]; then
  echo "::warning::The outcome is needs-review; see the job summary."
  exit_code=0
elif [ "$outcome" != verified ]; then
  echo "::error::The outcome is $outcome; see the job summary."
fi
printf '%s\n' "outcome=$outcome" "report=$report" "exit-code=$exit_code" >>"$GITHUB_OUTPUT"
