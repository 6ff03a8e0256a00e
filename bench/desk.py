"""Runs git-agent as a user with an empty home would, and times it."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from fixtures import git
from scripted_model import ScriptedModel


@dataclass
class Desk:
    repo: Path
    home: Path
    env: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        shutil.rmtree(self.home, ignore_errors=True)
        self.home.mkdir(parents=True)
        toolchains = {"RUSTUP_HOME": str(Path.home() / ".rustup"), "CARGO_HOME": str(Path.home() / ".cargo")}
        kept = {name: value for name, value in os.environ.items() if name in ("PATH", *toolchains)}
        self.env |= toolchains | kept | {"HOME": str(self.home)}

    def use(self, model: ScriptedModel) -> None:
        self.env["LLM_MODEL"] = f"proxy:scripted@{model.url}/v1"

    def start(self, *argv: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            argv, cwd=self.repo, env=self.env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
        )

    def run(self, *argv: str, exits: Sequence[int] = (0,)) -> str:
        ran = subprocess.run(
            argv, cwd=self.repo, env=self.env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
        if ran.returncode not in exits:
            raise RuntimeError(f"{argv} exits {ran.returncode}: {ran.stdout[-2000:]}{ran.stderr[-2000:]}")
        return ran.stdout


def seconds(work: Callable[[], object], runs: int = 1) -> float:
    """The median."""

    def once() -> float:
        began = time.monotonic()
        work()
        return time.monotonic() - began

    return median(once() for _ in range(runs))


def ms(duration: float) -> str:
    return f"{duration * 1e3:,.{0 if duration >= 0.01 else 1}f}"


def committed(path: Path, files: Mapping[str, str]) -> Path:
    """A new repository, in place of whatever is there."""
    shutil.rmtree(path, ignore_errors=True)
    for name, text in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text)
    git(path, "init", "-q", "-b", "main")
    git(path, "config", "user.name", "Bench")
    git(path, "config", "user.email", "bench@example.invalid")
    git(path, "add", "-A")
    git(path, "commit", "-q", "-m", "Start")
    return path
