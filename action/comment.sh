#!/usr/bin/env bash
# Puts the file $REPORT in one comment on pull request $PULL_NUMBER, and updates that comment on later runs.
# A failed request is only a warning: the token of a pull request from a fork is read-only.
set -euo pipefail

marker='<!-- git-agent verify -->'
page_size=100
# GitHub rejects a comment of more than 65,536 characters.
max_body_length=60000
issues_url=$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/issues

# The token is passed in a file descriptor, since other processes can read a command line.
send_request() {
  local method=$1 url=$2
  shift 2
  curl --silent --show-error --fail --max-time 60 --request "$method" \
    --header @<(printf 'Authorization: Bearer %s\n' "$TOKEN") \
    --header 'Accept: application/vnd.github+json' --header 'Content-Type: application/json' "$@" "$url"
}

# REST's /user rejects the token of a job or an app. GraphQL's viewer answers for every kind of token.
get_login() {
  send_request POST "$GITHUB_GRAPHQL_URL" --data '{"query": "{ viewer { login } }"}' | jq -er .data.viewer.login
}

# Prints the id of the first comment by $1 that starts with the marker, or nothing.
find_comment_id() {
  local login=$1 page_number=1 comments comment_id
  while true; do
    comments=$(send_request GET "$issues_url/$PULL_NUMBER/comments?per_page=$page_size&page=$page_number") || return 1
    comment_id=$(jq -r --arg login "$login" --arg marker "$marker" \
      'map(select(.user.login == $login and (.body // "" | startswith($marker)))) | .[0].id // empty' <<<"$comments") || return 1
    if [ -n "$comment_id" ] || [ "$(jq length <<<"$comments")" != "$page_size" ]; then
      echo "$comment_id"
      return
    fi
    page_number=$((page_number + 1))
  done
}

publish_comment() {
  local login comment_id payload
  login=$(get_login) || return 1
  comment_id=$(find_comment_id "$login") || return 1
  payload=$(jq --raw-input --slurp --argjson length "$max_body_length" '{body: .[:$length]}' "$REPORT") || return 1
  if [ -n "$comment_id" ]; then
    send_request PATCH "$issues_url/comments/$comment_id" --data-binary @- <<<"$payload" >/dev/null
  else
    send_request POST "$issues_url/$PULL_NUMBER/comments" --data-binary @- <<<"$payload" >/dev/null
  fi
}

if ! publish_comment; then
  echo "::warning::The verdict is only in the job summary. A comment needs pull-requests: write, which a pull request from a fork does not get."
fi
