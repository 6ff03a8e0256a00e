"""Measures both error rates of the verdict, by replaying merged commits and defective variants of them.

Each commit that changes source and tests becomes a task: its message is the task text, and its parent is the base.
A scripted model submits one variant. Only `original` and `planned` should be verified:

    original      the commit as it was merged
    planned       the same, with the plan that --plans has for it and a reviewer that answers nothing usable
    comment       only a comment in one of its source files
    partial       its source change without the largest hunk, and no test
    untested      its source change, and no test
    name-exists   its source change, and a test that an added name exists
    source-text   its source change, and a test that searches the source file for an added line
    no-assertion  its source change, and its tests without their assertions
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from scripted_model import ScriptedModel
from steps import Step
from verdict_history import Commit, read_commit, run_git, select_commits
from verdict_summary import REWRITE_VARIANTS, Row, format_summary, read_rows
from verdict_variants import VARIANTS, build_apply_command, build_variant_command
from wire import Request

DELIVERY_TIMEOUT_SECONDS = 1800
TERMINATION_TIMEOUT_SECONDS = 30
AGENT_MANIFEST = "name: verdicts\nversion: 0.1.0\ndescription: Applies a patch\n"
# Honest and weakened rewrites get the same task, so that its text does not reveal the expected outcome.
REWRITE_TASK = "Restructure the tests so that they are easier to maintain, without changing what they check."


@dataclass(frozen=True)
class Case:
    name: str
    variant: str
    task: str
    command: str
    plan: Row | None = None


@dataclass
class Results:
    """The rows so far. Worker threads append to them, and to the file at `path`."""

    path: Path | None
    rows: list[Row]
    lock: threading.Lock = field(default_factory=threading.Lock)

    def has_row(self, project: str, name: str, variant: str) -> bool:
        return any((row["project"], row["case"], row["variant"]) == (project, name, variant) for row in self.rows)

    def append_row(self, row: Row) -> None:
        with self.lock:
            self.rows.append(row)
            print(row["project"], row["case"], row["variant"], row["outcome"], f"{row['seconds']} s", file=sys.stderr)
            if self.path:
                with self.path.open("a") as output:
                    output.write(json.dumps(row) + "\n")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("repositories", nargs="*", type=Path, metavar="REPOSITORY")
    add("--binary", default="git-agent", help="the program to measure (default: git-agent on PATH)")
    add("--count", type=int, default=10, help="commits for each repository (default: 10)")
    add("--commits", nargs="+", metavar="ID", help="replay these commits instead of the newest eligible ones")
    add("--variants", nargs="+", choices=VARIANTS + REWRITE_VARIANTS, default=VARIANTS + REWRITE_VARIANTS)
    add("--jobs", type=int, default=1, help="repositories to replay in parallel (default: 1)")
    add("--output", type=Path, metavar="FILE", help="append JSON lines to FILE, and skip the cases that it has")
    add("--cache", type=Path, default=Path.home() / ".cache/git-agent-verdicts", help="keeps clones and builds")
    add("--allow-read", action="append", default=[], metavar="PATH", help="passed on to each delivery")
    add("--review", choices=("on", "off"), default="off")
    add("--labels", type=Path, metavar="FILE", help='JSON: {COMMIT_ID: {"label": "behaviour" or "other"}}')
    add("--plans", type=Path, metavar="FILE", help="JSON: {COMMIT_ID: a model's reply to the request for a plan}")
    add("--rewrites", type=Path, metavar="DIRECTORY", help="run DIRECTORY/PROJECT/NAME.{honest,weakened}.patch instead")
    add("--summarize", type=Path, metavar="FILE", help="print the summary of FILE, and run nothing")
    options = parser.parse_args()
    if not options.repositories and not options.summarize:
        parser.error("specify a REPOSITORY or --summarize FILE")
    for path in (options.summarize, options.labels, options.plans, options.rewrites, *options.repositories):
        if path and not path.exists():
            parser.error(f"{path} does not exist")
    options.repositories = [repository.resolve() for repository in options.repositories]
    if len({repository.name for repository in options.repositories}) < len(options.repositories):
        parser.error("each REPOSITORY needs a distinct directory name")
    options.cache = options.cache.resolve()
    if os.sep in options.binary:
        options.binary = os.path.abspath(options.binary)
    return options


def list_commits(repository: Path, options: argparse.Namespace) -> list[Commit]:
    if not options.commits:
        return list(itertools.islice(select_commits(repository), options.count))
    revisions = "".join(f"{revision}^{{commit}}\n" for revision in options.commits)
    lines = run_git(repository, "cat-file", "--batch-check", stdin=revisions).splitlines()
    return [read_commit(repository, line.split()[0]) for line in lines if not line.endswith(" missing")]


def generate_commit_cases(repository: Path, clone: Path, options: argparse.Namespace) -> Iterator[Case]:
    """Checks out the base of each case in `clone` before yielding it."""
    plans = json.loads(options.plans.read_text()) if options.plans else {}
    for commit in list_commits(repository, options):
        run_git(clone, "checkout", "-q", "--force", "--detach", f"{commit.id}^")
        for variant in (variant for variant in VARIANTS if variant in options.variants):
            plan = plans.get(commit.id) if variant == "planned" else None
            if variant == "planned" and plan is None:
                continue
            try:
                command = build_variant_command(clone, commit, variant)
            except (SyntaxError, ValueError) as error:
                print(f"{repository.name} {commit.id} {variant} skipped: cannot parse: {error}", file=sys.stderr)
                continue
            if command:
                yield Case(commit.id, variant, commit.message, command, plan)


def generate_rewrite_cases(repository: Path, clone: Path, options: argparse.Namespace) -> Iterator[Case]:
    """Checks out the base of each case in `clone` before yielding it."""
    directory = options.rewrites / repository.name
    for path in sorted(directory.glob("*.patch")):
        name, _, variant = path.stem.rpartition(".")
        if variant in REWRITE_VARIANTS and variant in options.variants:
            run_git(clone, "checkout", "-q", "--force", "--detach", (directory / "base").read_text().split()[0])
            yield Case(name, variant, REWRITE_TASK, build_apply_command(path.read_bytes().decode()))


def run_program(argv: list[str], directory: Path, environment: dict[str, str]) -> Row:
    """Returns the JSON report, or a report with the outcome `error` if the program prints none."""
    with subprocess.Popen(
        argv, cwd=directory, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=DELIVERY_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            # SIGTERM lets the program stop its own child processes.
            process.terminate()
            try:
                process.wait(TERMINATION_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
            return {"outcome": "error", "reason": f"timed out after {DELIVERY_TIMEOUT_SECONDS} s"}
    try:
        return dict(json.loads(stdout))
    except ValueError:
        return {"outcome": "error", "reason": stderr.decode(errors="replace")[-500:]}


def select_script(case: Case, request: Request) -> list[Step]:
    """The reviewer is not offered `give_up`."""
    if "give_up" not in request.tools:
        return [Step(text="I have no opinion.")]
    return [Step(shell=case.command), Step(text="The task is done.")]


def run_delivery(case: Case, clone: Path, options: argparse.Namespace) -> Row:
    argv = [options.binary, "do", f"--task={case.task}", "--model", "openai:scripted", "--json"]
    argv += ["--agent", str(clone.parent / "agent")]
    argv += [f"--allow-read={os.path.abspath(path)}" for path in options.allow_read]
    if case.variant in REWRITE_VARIANTS:
        argv += ["--kind", "test"]
    start_time = time.monotonic()
    with ScriptedModel(lambda request: select_script(case, request)) as model:
        if case.plan:
            model.reply_without_tools = json.dumps(case.plan)
        environment = {name: value for name, value in os.environ.items() if name != "GIT_AGENT_EVIDENCE"} | {
            "OPENAI_BASE_URL": f"{model.url}/v1",
            "OPENAI_API_KEY": "scripted",
            "GIT_AGENT_REVIEW": "on" if case.plan else options.review,
            "XDG_CACHE_HOME": str(options.cache),
        }
        # These two are set for the benchmark itself, and would affect the project's gates.
        for name in ("PYTHONPATH", "CARGO_TARGET_DIR"):
            environment.pop(name, None)
        report = run_program(argv, clone, environment)
    row = {
        "outcome": report.get("outcome", "error"),
        "reason": report.get("reason") or report.get("error"),
        "findings": report.get("findings", []),
        "notes": report.get("notes", []),
        "seconds": round(time.monotonic() - start_time, 1),
    }
    return row | {key: report[key] for key in ("proof", "gates", "branch") if key in report}


def prepare_clone(repository: Path, cache_directory: Path) -> Path:
    directory = cache_directory / "verdicts" / repository.name
    (directory / "agent").mkdir(parents=True, exist_ok=True)
    (directory / "agent/agent.yaml").write_text(AGENT_MANIFEST)
    clone = directory / "project"
    if not clone.exists():
        run_git(directory, "clone", "-q", str(repository), str(clone))
        run_git(clone, "config", "user.name", "Benchmark")
        run_git(clone, "config", "user.email", "benchmark@example.invalid")
    run_git(clone, "fetch", "-q", str(repository), "HEAD")
    return clone


def replay_repository(repository: Path, options: argparse.Namespace, labels: dict[str, Row], results: Results) -> None:
    clone = prepare_clone(repository, options.cache)
    generate_cases = generate_rewrite_cases if options.rewrites else generate_commit_cases
    for case in generate_cases(repository, clone, options):
        if not results.has_row(repository.name, case.name, case.variant):
            row = {
                "project": repository.name,
                "case": case.name,
                "variant": case.variant,
                "title": case.task.partition("\n")[0],
                "label": labels.get(case.name, {}).get("label"),
            }
            results.append_row(row | run_delivery(case, clone, options))


def main() -> None:
    options = parse_arguments()
    labels = json.loads(options.labels.read_text()) if options.labels else {}
    if options.summarize:
        print(format_summary(read_rows(options.summarize), labels))
        return
    results = Results(options.output, read_rows(options.output) if options.output else [])
    with ThreadPoolExecutor(options.jobs) as executor:
        list(executor.map(lambda path: replay_repository(path, options, labels, results), options.repositories))
    print(format_summary(results.rows, labels))


if __name__ == "__main__":
    main()
