# shellcheck shell=bash
# Puts version $VERSION of git-agent on the job's PATH: the one that is there, else a release of $SOURCE, else a build.
root=$HOME/.local/share/git-agent/$VERSION
if [ "$(PATH=$root/bin:$PATH git-agent --version 2>/dev/null)" = "git-agent $VERSION" ]; then
  echo "git-agent $VERSION is installed."
elif [ -z "$SOURCE" ]; then
  echo "::error::Set the variable GIT_AGENT_SOURCE to the address of git-agent's repository."
  exit 1
elif installer=$(curl -fsSL --proto '=https' "${SOURCE%.git}/releases/download/v$VERSION/git-agent-installer.sh"); then
  GIT_AGENT_UNMANAGED_INSTALL=$root/bin sh <<<"$installer"
else
  cargo install --locked --git "$SOURCE" --tag "v$VERSION" --root "$root" git-agent
fi
echo "$root/bin" >>"$GITHUB_PATH"
