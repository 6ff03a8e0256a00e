"""git-agent against what the machine allows: worktrees, builds, many workers, search and TLS."""

import json
import re
import shutil
import ssl
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from desk import Desk, committed, ms, seconds
from fixtures import git, make_repo, table
from scripted_model import ScriptedModel
from steps import Step
from wire import Request

Rows = Iterator[list[str]]
DONE = Step(text="Done.")
RUNS = 7


def first_request(desk: Desk, model: ScriptedModel, *args: str) -> float:
    known, began = len(model.log), time.monotonic()
    desk.run("git-agent", *args, exits=(0, 3))
    return model.log[known].received - began


def worktree(work: Path) -> Rows:
    desk, plain = Desk(make_repo(work / "large", 50_000), work / "home"), str(work / "plain")

    def add() -> float:
        taken = seconds(lambda: git(desk.repo, "worktree", "add", "-q", "--detach", plain))
        git(desk.repo, "worktree", "remove", "--force", plain)
        return taken

    with ScriptedModel([Step(write="new.txt", content="new\n"), DONE]) as model:
        desk.use(model)
        cold = first_request(desk, model, "do", "add a file")
        time.sleep(1)  # Git reads again each file that is as new as the index.
        warm = median(first_request(desk, model, "do", "add a file") for _ in range(RUNS))
    reference = median(add() for _ in range(3))
    yield ["`do` to its first request, 50,000 files, warm, ms", ms(warm), f"`git worktree add`: {ms(reference)}"]
    yield ["The same on first use, ms", ms(cold), ""]


def rebuild(work: Path) -> Rows:
    """The model and the gates have a build cache each, so the first task builds twice."""
    package = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2024"\n'
    files = {
        ".git-agent.yaml": "gates: {test: cargo test}\n",
        "Cargo.toml": package.format("app") + '[dependencies]\npart = { path = "part" }\n',
        "src/lib.rs": "#[test]\nfn adds() {\n    assert_eq!(part::one() + 1, 2);\n}\n",
        "part/Cargo.toml": package.format("part"),
        "part/src/lib.rs": "pub fn one() -> u8 { 1 }\n",
    }
    desk = Desk(committed(work / "rust", files), work / "home")
    builds = []
    for name in ("first", "second"):
        with ScriptedModel([Step(shell=f"echo 'pub fn {name}() {{}}' >>src/lib.rs && cargo test"), DONE]) as model:
            desk.use(model)
            desk.run("git-agent", "do", f"add {name}")
        builds.append({(path, path.stat().st_mtime_ns) for path in desk.home.rglob("libpart-*.rlib")})
    yield ["Builds of a dependency in a second Rust task", str(len(builds[1] - builds[0])), f"First: {len(builds[0])}"]


def memory(pid: int | str) -> int:
    """In kB, with descendants. Pages that they share count once."""
    try:
        found = re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
        children = [it for path in Path(f"/proc/{pid}/task").glob("*/children") for it in path.read_text().split()]
    except OSError:
        return 0
    return (int(found[1]) if found else 0) + sum(map(memory, children))


def shift(work: Path, is_watched: bool) -> tuple[float, int]:
    """Its time, and its peak memory if it is watched, which slows it."""
    files = {f"src/f{n}.txt": f"text {n}\n" for n in range(60)} | {".git-agent.yaml": "gates: {test: ls src}\n"}
    board = "".join(f"- [ ] Write note {n}\n" for n in range(64))
    desk, remote = Desk(committed(work / "busy", files | {"TASKS.md": board}), work / "home"), work / "busy.git"
    shutil.rmtree(remote, ignore_errors=True)
    git(desk.repo, "clone", "-q", "--bare", ".", str(remote))
    git(desk.repo, "remote", "add", "origin", str(remote))

    def script(request: Request) -> list[Step]:
        note = "note" + re.findall(r"Write note (\d+)", request.opening)[-1]
        return [
            Step(read="src/f1.txt", delay=1),
            Step(shell="grep -r text src", delay=1),
            Step(write=note, content="A note\n", delay=1),
            Step(shell=f"cat {note}", delay=1),
            Step(text="Done.", delay=1),
        ]

    with ScriptedModel(script) as model:
        desk.use(model)
        began, peak = time.monotonic(), 0
        run = desk.start("sh", "-c", "exec git-agent run --workers 16 --json >../busy.json 2>../busy.log")
        while is_watched and run.poll() is None:
            peak = max(peak, memory(run.pid))
            time.sleep(0.1)
        run.wait()
        taken = time.monotonic() - began
    outcomes = [task["outcome"] for task in json.loads((work / "busy.json").read_text())["tasks"]]
    if outcomes != ["verified"] * 64:
        raise RuntimeError(outcomes)
    return taken, peak


def throughput(work: Path) -> Rows:
    yield ["64 tasks of five 1 s turns on 16 workers, s", f"{shift(work, False)[0]:.1f}", "The model alone: 20"]
    yield ["Their peak memory, all processes, MB", f"{shift(work, True)[1] / 1e3:.0f}", ""]


def search(work: Path) -> Rows:
    desk = Desk(make_repo(work / "large", 50_000), work / "home")
    for what, pattern in (("a rare word", "file 31415"), ("a word in each line", "text")):
        with ScriptedModel([Step(call="search", arguments={"pattern": pattern})] * RUNS + [DONE]) as model:
            desk.use(model)
            desk.run("git-agent", "--prompt", "search")
        ours = median(after.received - before.finished for before, after in zip(model.log, model.log[1:]))
        command = f"exec rg --line-number --smart-case '{pattern}' . >/dev/null"
        theirs = seconds(partial(desk.run, "sh", "-c", command), RUNS)
        yield [f"`search` for {what}, 50,000 files, ms", ms(ours), f"ripgrep: {ms(theirs)}"]


def tls(work: Path) -> Rows:
    """The system's roots are loaded as usual, with one more."""
    desk = Desk(make_repo(work / "small", 60), work / "home")
    key, certificate, roots = (desk.home / name for name in ("key", "certificate", "roots"))
    desk.run(
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"),
        *("-subj", "/CN=bench", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:false"),
        *("-keyout", str(key), "-out", str(certificate)),
    )
    system = ssl.get_default_verify_paths()
    roots.write_text(Path(system.cafile).read_text() + certificate.read_text())
    desk.env |= {"SSL_CERT_FILE": str(roots), "SSL_CERT_DIR": system.capath}
    context, times = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.load_cert_chain(certificate, key)
    for scheme in ("https", "http"):
        model = ScriptedModel([DONE])
        if scheme == "https":
            model.socket = context.wrap_socket(model.socket, server_side=True)
        with model:
            desk.env["LLM_MODEL"] = f"proxy:scripted@{scheme}://127.0.0.1:{model.server_port}/v1"
            times.append(median(first_request(desk, model, "--prompt", "hello") for _ in range(3 * RUNS)))
    yield ["Spawn to first request over HTTPS, ms", ms(times[0]), f"HTTP: {ms(times[1])}"]


if __name__ == "__main__":
    parts = [
        it for it in (worktree, rebuild, throughput, search, tls) if it.__name__ in (sys.argv[2:] or [it.__name__])
    ]
    print(table([["Row", "git-agent", "Beside"], *(row for part in parts for row in part(Path(sys.argv[1])))]))
