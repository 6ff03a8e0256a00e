"""A project that a fleet has worked on for a long time."""

import json
import shutil
import subprocess
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from fixtures import git
from steps import Json


@dataclass(frozen=True)
class Size:
    files: int
    commits: int
    megabytes: int  # of the largest file
    sessions: int
    tasks: int  # Half of them have a state, and a tenth of those are in review.
    agents: int


def stamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat()


def commit(ref: str, message: str, at: float, files: Mapping[str, str], parent: str = "") -> str:
    """In the language of `git fast-import`."""
    head = f"commit {ref}\ncommitter Bench <bench@example.invalid> {at:.0f} +0000\ndata {len(message)}\n{message}\n"
    changes = "".join(f"M 644 inline {name}\ndata {len(text)}\n{text}\n" for name, text in files.items())
    return head + (parent and f"from {parent}\n") + changes


def load(repo: Path, commits: Iterable[str]) -> dict[str, str]:
    """Returns the refs afterwards."""
    subprocess.run(["git", "-C", repo, "fast-import", "--quiet"], input="".join(commits), text=True, check=True)
    listed = subprocess.check_output(["git", "-C", repo, "show-ref"], text=True).split()
    return dict(zip(listed[1::2], listed[::2]))


def history(size: Size, now: float) -> Iterator[str]:
    """It spans 1,000 days, and every tenth commit ticks a task."""
    for n in range(size.commits):
        at, message = now - (size.commits - n) * 1000 * 86_400 / size.commits, f"Change {n}\n"
        done = {"v": 1, "id": f"old{n}", "agent": f"agent{n // 10 % size.agents}", "attempts": 1, "at": stamp(at)}
        done |= {"started": stamp(at - 900), "spent": {"usd": 0.2, "tokens": 50_000}}
        message += "" if n % 10 else f"\nAgent-Done: {json.dumps(done)}\n"
        yield commit("refs/heads/main", message, at, {f"log/{n % 50}.txt": f"{n}\n"})
    files = {f"src/m{n // 2000}/d{n // 40}/f{n}.py": f"def f{n}():\n    return {n}\n" for n in range(size.files)}
    files["data.csv"] = "".join(f"{n:09},a row of a large table,{n * 7:016}\n" for n in range(size.megabytes * 20_000))
    files["TASKS.md"] = "".join(f"- [ ] Improve part {n} | id:t{n}\n  It is slow.\n" for n in range(size.tasks))
    yield commit("refs/heads/main", "Add the sources\n", now, files | {".git-agent.yaml": "gates: {test: ls}\n"})


def states(size: Size, now: float, refs: Mapping[str, str]) -> Iterator[str]:
    for n in range(size.tasks // 2):
        record: Json = {"version": 1, "state": "parked" if n % 2 else "claimed", "at": stamp(now), "attempts": 1}
        record |= {"agent": f"agent{n % size.agents}", "holder": "h", "expires": stamp(now + 365 * 86_400)}
        record |= {"title": f"Improve part {n}", "board": "TASKS.md", "spent": {"usd": 0.1, "tokens": 9000}}
        if tip := refs.get(f"refs/heads/task/t{n}"):
            delivery: Json = {"commit": tip, "base": refs["refs/heads/main"], "onto": "main", "branch": f"task/t{n}"}
            delivery |= {"outcome": "verified", "at": stamp(now), "stage": "initiate", "description": "Done. " * 150}
            delivery |= {"session": f"session{n}", "reply": None, "withheld": False}
            record |= {"state": "delivered", "expires": stamp(now), "delivery": delivery}
        yield commit(f"refs/agent/tasks/t{n}", f"{record['state']} t{n}\n\n{json.dumps(record)}\n", now, {})


def write_sessions(repo: Path, count: int, now: float) -> None:
    folder = repo / ".git/git-agent/sessions"
    folder.mkdir(parents=True)
    for n in range(count):
        header = {"version": 1, "id": str(uuid.UUID(int=n << 96)), "started": int(now) - n, "model": "proxy:scripted"}
        header |= {"dir": str(repo), "title": f"Improve part {n}", "delivery": True, "task": f"t{n}"}
        lines = [header, *[{"message": {"user": "A line of a long prompt.\n" * 80}}] * 50]
        (folder / f"{header['id']}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def grow(repo: Path, size: Size) -> Path:
    """A clone, with its remote beside it."""
    remote, now = repo.with_suffix(".git"), time.time() - 3600
    for path in (repo, remote):
        shutil.rmtree(path, ignore_errors=True)
    git(repo.parent, "init", "-q", "--bare", "-b", "main", str(remote))
    base = load(remote, history(size, now))["refs/heads/main"]
    delivered = range(0, size.tasks // 2, 10)
    refs = load(
        remote, (commit(f"refs/heads/task/t{n}", f"Part {n}\n", now, {f"part{n}": "new\n"}, base) for n in delivered)
    )
    load(remote, states(size, now, refs))
    git(remote, "pack-refs", "--all")
    git(
        repo.parent,
        "clone",
        "-q",
        "-c",
        "user.name=Bench",
        "-c",
        "user.email=b@example.invalid",
        *map(str, (remote, repo)),
    )
    time.sleep(1)  # Git reads again each file that is as new as the index.
    git(repo, "status", "--short")
    write_sessions(repo, size.sessions, now)
    return repo
