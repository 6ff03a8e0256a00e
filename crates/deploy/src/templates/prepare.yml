# A review would get the cache of its pull request, which that one's code can write.
- if: github.event_name != 'pull_request_review'
  uses: actions/«cache»@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
  with:
    path: |
      ~/.local/share/git-agent/«version»
      ~/.cache/git-agent/*/downloads
    key: git-agent-«version»-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('**/*.lock', '**/*-lock.*', '**/go.sum', '**/requirements*.txt') }}
    restore-keys: git-agent-«version»-${{ runner.os }}-${{ runner.arch }}-
- name: Install git-agent
  env:
    VERSION: «version»
    SOURCE: «source»
  run: |
    «install»
# Ubuntu denies user namespaces. Where they stay denied, Landlock confines commands.
- name: Allow the strongest sandbox
  if: runner.environment == 'github-hosted' && runner.os == 'Linux'
  run: sudo sysctl -qew kernel.apparmor_restrict_unprivileged_userns=0
