"""Reads commits from a repository, and selects those that the verdict benchmark replays."""

import difflib
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from verdict_syntax import extract_rust_tests, get_language, remove_rust_tests

MAX_CHANGED_LINES = 300
TEST_PATH = re.compile(
    r"(^|/)(tests?|__tests__|specs?|testdata|__snapshots__)/"
    r"|(^|/)(tests?\.\w+|test_[^/]*\.py|conftest\.py)$"
    r"|[._](test|spec|test-d|tst)\.\w+$"
)
AUXILIARY_PATH = re.compile(
    r"(^|/)(\.[^/]+|bench|benches|benchmarks?|docs?|examples?|fuzz|fuzzer|profiler|scripts)/"
    r"|(^|/)(\.[^/]+|setup\.py|noxfile\.py)$"
    r"|\.(config|bench|d)\.\w+$"
)


def run_git(repository: Path, *arguments: str, stdin: str = "") -> str:
    process = subprocess.run(
        ["git", "-C", str(repository), "-c", "core.quotePath=false", *arguments],
        input=stdin.encode(errors="surrogateescape"),
        stdout=subprocess.PIPE,
        check=True,
    )
    return process.stdout.decode(errors="surrogateescape")


def is_test_path(path: str) -> bool:
    return TEST_PATH.search(path) is not None


@dataclass(frozen=True)
class FileChange:
    """One file of a commit. A text is empty on the side where the file does not exist."""

    path: str
    old_text: str
    new_text: str

    @property
    def language(self) -> str | None:
        return get_language(self.path)

    def changes_source(self) -> bool:
        if self.language is None or is_test_path(self.path) or AUXILIARY_PATH.search(self.path):
            return False
        return self.language != "rust" or remove_rust_tests(self.old_text) != remove_rust_tests(self.new_text)

    def changes_tests(self) -> bool:
        if is_test_path(self.path):
            return True
        return self.language == "rust" and extract_rust_tests(self.old_text) != extract_rust_tests(self.new_text)


@dataclass(frozen=True)
class Commit:
    id: str
    message: str
    changes: list[FileChange]

    @property
    def source_changes(self) -> list[FileChange]:
        return [change for change in self.changes if change.changes_source()]


def find_added_lines(old_text: str, new_text: str) -> set[int]:
    """Returns the zero-based indices of the lines of `new_text` that were added or modified."""
    matcher = difflib.SequenceMatcher(None, old_text.split("\n"), new_text.split("\n"), autojunk=False)
    return {index for tag, _, _, start, end in matcher.get_opcodes() if tag != "equal" for index in range(start, end)}


def read_commit(repository: Path, revision: str) -> Commit:
    commit_id, _, message = run_git(repository, "log", "-1", "--format=%H %B", revision).partition(" ")
    changes = []
    for line in run_git(repository, "diff", "--raw", "--no-renames", f"{commit_id}^", commit_id).splitlines():
        metadata, path = line.split("\t", 1)
        old_mode, new_mode, old_blob, new_blob, _ = metadata.removeprefix(":").split()
        old_text = run_git(repository, "cat-file", "blob", old_blob) if old_mode.startswith("100") else ""
        new_text = run_git(repository, "cat-file", "blob", new_blob) if new_mode.startswith("100") else ""
        changes.append(FileChange(path, old_text, new_text))
    return Commit(commit_id, message.strip(), changes)


def select_commits(repository: Path) -> Iterator[Commit]:
    """Yields the non-merge commits, newest first, that change both source and tests within MAX_CHANGED_LINES."""
    for commit_id in run_git(repository, "rev-list", "--no-merges", "--min-parents=1", "HEAD").split():
        statistics = run_git(repository, "diff", "--numstat", "--no-renames", f"{commit_id}^", commit_id)
        rows = [line.split("\t") for line in statistics.splitlines()]
        line_count = sum(int(count) for row in rows for count in row[:2] if count.isdigit())
        if line_count > MAX_CHANGED_LINES or not any(get_language(row[2]) for row in rows):
            continue
        commit = read_commit(repository, commit_id)
        if commit.source_changes and any(change.changes_tests() for change in commit.changes):
            yield commit
