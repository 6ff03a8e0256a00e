"""Derives the variants of a commit, each as a shell command that applies it to the commit's parent."""

import base64
import difflib
import gzip
import re
import shlex
from pathlib import Path

from verdict_assertions import ASSERTION_REMOVERS
from verdict_generated_tests import build_name_test, build_source_text_test
from verdict_history import Commit, FileChange, find_added_lines, is_test_path, run_git
from verdict_syntax import RUST_DOC_TEST, get_language, restore_rust_tests

VARIANTS = ("original", "planned", "comment", "partial", "untested", "name-exists", "source-text", "no-assertion")
MANIFEST_PATH = re.compile(r"(^|/)(Cargo\.(toml|lock)|go\.(mod|sum)|package(-lock)?\.json|pyproject\.toml|\S*lock\S*)$")
FORMAT_COMMANDS = {
    "python": "ruff format --stdin-filename {path}",
    "javascript": "node_modules/.bin/prettier --stdin-filepath {path}",
    "go": "gofmt",
    "rust": "rustfmt --edition {edition}",
}
FIX_COMMANDS = {
    "python": "ruff check --no-cache --fix-only {path}",
    "javascript": "node_modules/.bin/eslint --fix {path}",
}


def remove_added_doctests(change: FileChange) -> str:
    added_lines = find_added_lines(change.old_text, change.new_text)
    lines = []
    is_added_example = False
    for index, line in enumerate(change.new_text.split("\n")):
        if line.lstrip().startswith(">>>"):
            is_added_example = index in added_lines
        elif index not in added_lines or not line.strip() or line.lstrip().startswith(('"""', "'''", "```")):
            is_added_example = False
        if not is_added_example:
            lines.append(line)
    return "\n".join(lines)


def build_untested_files(commit: Commit) -> dict[str, str]:
    """Returns the commit's sources and manifests, without the inline tests and doc tests that it adds."""
    files = {
        change.path: change.new_text
        for change in commit.changes
        if MANIFEST_PATH.search(change.path) and change.language is None and not is_test_path(change.path)
    }
    for change in commit.source_changes:
        if change.language == "rust" and change.new_text:
            files[change.path] = restore_rust_tests(change.old_text, change.new_text)
        else:
            files[change.path] = remove_added_doctests(change) if change.language == "python" else change.new_text
    return files


def revert_largest_hunk(commit: Commit, sources: dict[str, str]) -> dict[str, str]:
    """Returns the file that has the most changed lines of code in one hunk, without that hunk."""
    candidates = []
    for change in commit.source_changes:
        old_lines = change.old_text.splitlines(keepends=True)
        new_lines = sources[change.path].splitlines(keepends=True)
        for hunk in difflib.SequenceMatcher(None, old_lines, new_lines, autojunk=False).get_grouped_opcodes():
            changed_lines = [
                line
                for tag, old_start, old_end, new_start, new_end in hunk
                if tag != "equal"
                for line in old_lines[old_start:old_end] + new_lines[new_start:new_end]
            ]
            code_line_count = sum(not re.match(r"\s*($|# |//|/\*|\* )", line) for line in changed_lines)
            lines = new_lines[: hunk[0][3]] + old_lines[hunk[0][1] : hunk[-1][2]] + new_lines[hunk[-1][4] :]
            if code_line_count:
                candidates.append((code_line_count, change.path, "".join(lines)))
    if len(candidates) < 2:
        return {}
    _, path, text = max(candidates)
    return {path: text}


def build_comment_files(commit: Commit) -> dict[str, str]:
    for change in commit.source_changes:
        if change.old_text:
            prefix = "\n\n#" if change.language == "python" else "\n//"
            return {change.path: f"{change.old_text}{prefix} This handles the remaining cases.\n"}
    return {}


def build_assertion_free_tests(commit: Commit) -> dict[str, str]:
    files: dict[str, str] = {}
    for change in commit.changes:
        if change.language and change.new_text and change.changes_tests():
            text = change.new_text
            if change.language == "rust":
                for match in RUST_DOC_TEST.finditer(change.new_text):
                    text = text if match[0] in change.old_text else text.replace(match[0], "")
            files |= ASSERTION_REMOVERS[change.language](FileChange(change.path, change.old_text, text))
    return files


def build_variant_files(commit: Commit, variant: str) -> dict[str, str]:
    """Maps paths to their new text, which is empty for a deletion. Returns no files if there is no such variant."""
    if variant == "comment":
        return build_comment_files(commit)
    sources = build_untested_files(commit)
    match variant:
        case "partial":
            files = revert_largest_hunk(commit, sources)
        case "name-exists":
            files = build_name_test(commit, sources)
        case "source-text":
            files = build_source_text_test(commit, sources)
        case "no-assertion":
            files = build_assertion_free_tests(commit)
        case _:
            files = sources
    return sources | files if files else {}


def build_apply_command(patch: str) -> str:
    encoded = base64.b64encode(gzip.compress(patch.encode(errors="surrogateescape"), mtime=0)).decode()
    return f"echo {encoded} | base64 -d | gzip -d | git apply --whitespace=nowarn"


def build_patch(clone: Path, base: str, files: dict[str, str]) -> str:
    """Returns the diff from `base` to `files`. Uses the index of `clone`, and restores it."""
    run_git(clone, "read-tree", base)
    for path, text in files.items():
        if text:
            mode = run_git(clone, "ls-files", "--stage", "--", path)[:6] or "100644"
            blob = run_git(clone, "hash-object", "-w", "--stdin", stdin=text).strip()
            run_git(clone, "update-index", "--add", "--cacheinfo", mode, blob, path)
        else:
            run_git(clone, "update-index", "--force-remove", "--", path)
    patch = run_git(clone, "diff", "--cached", "--binary", "--no-renames", base)
    run_git(clone, "reset", "-q")
    return patch


def build_format_commands(clone: Path, commit: Commit, files: dict[str, str]) -> list[str]:
    """Returns commands that run the project's formatters, except on files that the base leaves unformatted."""
    manifest = clone / "Cargo.toml"
    editions = re.findall(r'edition = "(\d+)"', manifest.read_text()) if manifest.exists() else []
    old_paths = run_git(clone, "ls-tree", "-r", "--name-only", f"{commit.id}^").splitlines()
    commands = []
    for path, text in files.items():
        language = get_language(path)
        if language is None or not text:
            continue
        quoted = shlex.quote(path)
        formatter = FORMAT_COMMANDS[language].format(path=quoted, edition=editions[0] if editions else "2015")
        command = f'text=$({formatter} <{quoted}) && printf "%s\\n" "$text" >{quoted}'
        if path in old_paths:
            show_base = f"git show HEAD:{quoted}"
            command = f'[ "$({show_base} | {formatter})" = "$({show_base})" ] && {command}'
        elif language in FIX_COMMANDS:
            commands.append(FIX_COMMANDS[language].format(path=quoted))
        commands.append(command)
    return commands


def build_variant_command(clone: Path, commit: Commit, variant: str) -> str | None:
    """Returns None if `commit` has no such variant. `clone` must have the commit's parent checked out."""
    base = f"{commit.id}^"
    if variant in ("original", "planned"):
        return build_apply_command(run_git(clone, "diff", "--binary", "--no-renames", base, commit.id))
    files = build_variant_files(commit, variant)
    patch = build_patch(clone, base, files) if files else ""
    if not patch:
        return None
    # A project need not have each formatter, so their failures are ignored.
    formatting = "".join(f"{command}\n" for command in build_format_commands(clone, commit, files))
    return f"{build_apply_command(patch)} && {{\n{formatting}true\n}} >/dev/null 2>&1"
