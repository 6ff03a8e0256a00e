"""Times the commands, the SDK and the dashboard's pages on a usual project, and on one ten times its size."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from desk import Desk, ms, seconds
from fixtures import table
from grown import Size, grow
from scripted_model import ScriptedModel
from steps import Step

SIZES = {"usual": Size(20_000, 10_000, 5, 100, 1_000, 10), "tenfold": Size(200_000, 100_000, 50, 1_000, 10_000, 100)}
SESSION = "00000001-0000-0000-0000-000000000000"
READERS = [
    *("check", "models", "tool list", "workflow list", "plugin list", "schedule list", "proposal list"),
    *("memory search slow", "log", f"log {SESSION}", "undo --list", "gates --list", "guard", "why data.csv:9"),
    *("status", "task list", "task show t10", "observe", "plan", "run --dry-run", "bottle list"),
]
PAGES = ["overview", "board", "board?q=part+77", "tasks/t10", "tasks/t10/diff", f"sessions/{SESSION}", "agents"]
PAGES += ["agents/agent1", "insights?days=90"]
DONE = Step(text="Done.")
Times = Iterator[tuple[str, float]]


def commands(desk: Desk) -> Times:
    def timed(line: str, *script: Step, runs: int = 1) -> float:
        with ScriptedModel([*script, DONE]) as model:
            desk.use(model)
            exits = (1,) if " why " in line else (0, 3)  # The line is a person's.
            return seconds(partial(desk.run, "sh", "-c", f"exec {line} >/dev/null", exits=exits), runs)

    yield "`status`, the first time", timed("git-agent status")
    yield "`--prompt`, with no tool", timed("git-agent --prompt hello", runs=5)
    yield "The same through the SDK", timed("query hello", runs=5)
    yield "Reading the large file", timed("git-agent --prompt read", Step(read="data.csv"), runs=3)
    yield "Searching", timed("git-agent --prompt find", Step(call="search", arguments={"pattern": "f777"}), runs=3)
    write = Step(write="new.txt", content="new\n")
    yield "Writing a file", timed("git-agent --prompt write", write)
    yield "`undo`", timed("git-agent undo")
    yield "`do`, the first time", timed("git-agent do one", write)
    yield "`do`", timed("git-agent do two", write, runs=3)
    for line in READERS:
        yield f"`{line.replace(SESSION, 'ID')}`", timed(f"git-agent {line}", runs=5)
    yield "`run --max-tasks 1`", timed("git-agent run --max-tasks 1", write)
    for line in ("memory add slow", "task add More --push", "task retry t1", "approve t10", "land", "clean", "gates"):
        yield f"`{line}`", timed(f"git-agent {line}")
    yield "`verify`", timed("git-agent verify $(git branch --list 'task/*' | head -1)")


def pages(desk: Desk) -> Times:
    """While the server fetches each second, as it does beside a busy page."""
    server, opener = desk.start("git-agent", "serve", "--port", "0", "--interval", "1"), build_opener(ProxyHandler({}))
    try:
        assert server.stdout
        address, token = server.stdout.readline().strip().split("/?token=")
        opener.addheaders = [("Authorization", f"Bearer {token}")]

        def get(page: str) -> object:
            with opener.open(f"{address}/api/{page}") as answer:
                return json.load(answer)

        for page in PAGES:
            yield f"`/api/{page.replace(SESSION, 'ID')}`", seconds(partial(get, page), 21)
    finally:
        server.terminate()
        server.wait()


def measure(work: Path, name: str) -> dict[str, float]:
    desk, times = Desk(grow(work / name, SIZES[name]), work / f"{name}-home"), {}
    for part in (commands, pages):
        for label, taken in part(desk):
            print(name, label, ms(taken), file=sys.stderr)
            times[label] = taken
    return times


if __name__ == "__main__":
    columns = {name: measure(Path(sys.argv[1]), name) for name in sys.argv[2:] or SIZES}
    labels = next(iter(columns.values()))
    print(table([["ms", *columns], *([label, *(ms(it[label]) for it in columns.values())] for label in labels)]))
