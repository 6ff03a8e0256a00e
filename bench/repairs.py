"""Gives the same small repairs to each agent, with the demo's local model and the same limit of time."""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path

import relay
from desk import Desk, committed
from fixtures import table

MODEL = "smollm3-demo"
TEST = "python3 -B -m unittest"
LONGEST_WARM_UP = 600


@dataclass(frozen=True)
class Case:
    name: str
    task: str
    module: str
    shown: str
    hidden: list[str]
    fix: list[str]

    def files(self) -> dict[str, str]:
        names = ", ".join(line[4:].partition("(")[0] for line in self.module.splitlines() if line.startswith("def "))
        left, is_equation, right = self.shown.partition(" == ")
        check = f"assertEqual({left}, {right})" if is_equation else f"assertTrue({left})"
        test = f"import unittest\n\nfrom {self.name} import {names}\n\n\nclass Test(unittest.TestCase):\n"
        test += f"    def test_{self.name}(self):\n        self.{check}\n"
        settings = {".gitignore": "__pycache__\n", ".git-agent.yaml": f"gates: {{test: {TEST}}}\n"}
        return settings | {f"{self.name}.py": self.module, f"test_{self.name}.py": test}

    def is_solved_by(self, module: str) -> bool:
        program = "\n".join([module, *(f"assert {it}" for it in (self.shown, *self.hidden))])
        with contextlib.suppress(subprocess.TimeoutExpired):
            ran = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=5, check=False)
            return ran.returncode == 0
        return False


def command(agent: str, desk: Desk, url: str, prompt: str) -> list[str]:
    """Each has its default prompt and tools, and speaks Chat Completions."""
    if agent == "git-agent":
        return ["git-agent", "do", prompt, "--apply", "--model", f"proxy:{MODEL}@{url}"]
    peer = json.loads((Path(__file__).parent / "kit/agents.json").read_text())[agent]
    desk.env |= peer["env"] | {"OPENAI_API_KEY": "none", "OPENAI_BASE_URL": url, "OPENAI_API_BASE": url}
    for name, text in peer.get("files", {}).items():
        (desk.home / name).parent.mkdir(parents=True, exist_ok=True)
        (desk.home / name).write_text(text.replace("{url}/v1", url).replace('"id": "scripted"', f'"id": "{MODEL}"'))
    if agent == "pi":
        return ["pi", "--provider", "scripted", "--model", MODEL, "-p", prompt]
    window = ["-c", "mini.yaml", "-c", f"model.context_window={os.environ['OLLAMA_CONTEXT_LENGTH']}"]
    return ["mini", "-y", "--exit-immediately", *window, "-m", f"openai/{MODEL}", "-l", "0", "-t", prompt]


def attempt(agent: str, case: Case, work: Path, url: str, limit: float | None) -> tuple[bool, float]:
    """What counts is the module as the user finds it afterwards. Without a limit, it ends at the first reply."""
    desk = Desk(committed(work / "repair", case.files()), work / "home")
    argv, began = command(agent, desk, url, f"{case.task} The tests run with `{TEST}`."), time.monotonic()
    with (work / f"{agent}-{case.name}.log").open("w") as log:
        relay.answered.clear()
        run = subprocess.Popen(
            argv, cwd=desk.repo, env=desk.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
        with contextlib.suppress(subprocess.TimeoutExpired):
            _ = run.wait(limit) if limit else relay.answered.wait(LONGEST_WARM_UP)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(run.pid, signal.SIGKILL)
        run.wait()
    module = desk.repo / f"{case.name}.py"
    return module.exists() and case.is_solved_by(module.read_text()), time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--tuning", action="store_true", help="the first ten cases, in place of the last")
    parser.add_argument("--agents", nargs="+", default=["git-agent", "pi", "mini"])
    parser.add_argument("--limit", type=float, default=120, help="seconds for each attempt")
    args = parser.parse_args()
    cases = [Case(name, **it) for name, it in tomllib.loads(Path(__file__).with_suffix(".toml").read_text()).items()]
    for case in cases:
        if case.is_solved_by(case.module) or not case.is_solved_by(case.module.replace(case.fix[0], case.fix[1])):
            raise SystemExit(f"the case {case.name} is unsound")
    rows, url = [["Agent", "Solved of 10", "Mean time, s"]], relay.start()
    for agent in args.agents:
        attempt(agent, cases[0], args.work, url, None)  # The model reads its fixed prompt, and keeps it.
        if not relay.answered.is_set():
            raise SystemExit(f"{agent} got no reply from the model; its log is in {args.work}")
        results = []
        for case in cases[:10] if args.tuning else cases[10:]:
            results.append(attempt(agent, case, args.work, url, args.limit))
            print(agent, case.name, *results[-1], file=sys.stderr)
        rows.append([agent, str(sum(it[0] for it in results)), f"{sum(it[1] for it in results) / len(results):.0f}"])
    print(table(rows))


if __name__ == "__main__":
    main()
