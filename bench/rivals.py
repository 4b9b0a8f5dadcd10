"""`python bench/rivals.py`: the same scripts under tlslab, py-spy, gevent's monitor and blockbuster.

Each tool runs with its defaults. A comment `# here` marks the line that a faulty script's reader needs.
"""

import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from meter import TLSLAB, Unmeasured, environment
from tlslab.engine.session import Session
from tlslab.results.model import own_frame
from tlslab.search.runner import Run, Watch
from tlslab.spec.cell import Cell, Label, Recipe, ServerProfile, Workload

PINS = (
    *("aiohttp==3.12.15", "blockbuster==1.5.25", "eventlet==0.40.3", "gevent==24.11.1", "psutil==7.0.0"),
    *("requests==2.32.3", "trio==0.30.0", "uvloop==0.21.0"),
)
START = 'import ctypes, os, time\nURL = os.environ["TLSLAB_URL"] + "/delay/0.3"\nlibc = ctypes.CDLL(None)\n'
GEVENT = """from gevent import monkey; monkey.patch_all()
import gevent, gevent.lock, requests
lock = gevent.lock.Semaphore()
def job():
    {}
gevent.joinall([gevent.spawn(job) for _ in range(5)], raise_error=True)
"""
EVENTLET = """import eventlet; eventlet.monkey_patch()
def job(_):
    {}
list(eventlet.GreenPool().imap(job, range(5)))
"""
ASYNCIO = """import aiohttp, asyncio, requests, uvloop
async def job(session):
    {}
async def main():
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit={limit})) as session:
        await asyncio.gather(*(job(session) for _ in range({tasks})))
{loop}.run(main())
"""
TRIO = """import trio
async def job():
    {}
async def main():
    async with trio.open_nursery() as nursery:
        for _ in range(5):
            nursery.start_soon(job)
trio.run(main)
"""
FETCH = "async with session.get(URL) as reply: await reply.read()"


def _asyncio(line: str, loop: str = "asyncio", limit: int = 100, tasks: int = 5) -> str:
    return ASYNCIO.format(line, loop=loop, limit=limit, tasks=tasks)


SCRIPTS = {
    "gevent: a wait in C": GEVENT.format("libc.usleep(300000)  # here"),
    "gevent: 100 waits of 10 ms": GEVENT.format(
        "for _ in range(20): libc.usleep(10000); time.sleep(0.001)  # here"
    ),
    "gevent: a lock around the request": GEVENT.format("with lock:  # here\n        requests.get(URL)"),
    "eventlet: a wait in C": EVENTLET.format("libc.usleep(300000)  # here"),
    "asyncio: `requests.get`": _asyncio("requests.get(URL)  # here"),
    "asyncio: a wait in C": _asyncio("libc.usleep(300000)  # here"),
    "asyncio: aiohttp's `limit=1`": _asyncio(f"{FETCH}  # here", limit=1),
    "uvloop: `time.sleep`": _asyncio("time.sleep(0.3)  # here", "uvloop"),
    "trio: `time.sleep`": TRIO.format("time.sleep(0.3)  # here"),
    "healthy gevent: patched requests": GEVENT.format("requests.get(URL)"),
    "healthy gevent: a wait in C after the last greenlet": GEVENT.format("time.sleep(0.3)")
    + "libc.usleep(500000)\n",
    "healthy asyncio: aiohttp": _asyncio(FETCH),
    "healthy asyncio: `to_thread`": _asyncio("await asyncio.to_thread(requests.get, URL)"),
    "healthy asyncio: `time.sleep` in the only job": _asyncio("time.sleep(0.3)", tasks=1),
}
UNDER_BLOCKBUSTER = """
import runpy, aiohttp, requests
from blockbuster import blockbuster_ctx
with blockbuster_ctx():
    runpy.run_path("app.py")
"""


@dataclass(frozen=True)
class Trial:
    python: str
    folder: Path
    variables: dict[str, str]

    @property
    def source(self) -> str:
        return (self.folder / "app.py").read_text()

    def errors(self, *command: object, **variables: str) -> str:
        words, env = [*map(str, command)], self.variables | variables
        return subprocess.run(
            words, cwd=self.folder, env=env, capture_output=True, text=True, timeout=120
        ).stderr


def _innermost(traceback: str) -> int:
    """Return the last line of the script that a traceback names, or 0."""
    return int(["0", *re.findall(r'app\.py", line (\d+)', traceback)][-1])


def by_tlslab(trial: Trial) -> set[int] | None:
    """Make the watched run of `repro`, without the search for a fix."""
    cell = Cell(Label("app"), Recipe("3.12", requirements=PINS), Workload(trial.folder / "app.py"))
    with Session("local") as session:
        result = session.result(Run(cell, watch=Watch.FINDINGS))
    if result.exit_status != 0:
        raise Unmeasured(f"the script failed: {result.error}")
    faults = (own_frame(found.stack) for found in result.findings if not found.remark)
    return {frame.line if frame else 0 for frame in faults}


def by_py_spy(trial: Trial) -> set[int] | None:
    """Credit py-spy, which gives no verdict, if the marked line is the hottest, imports aside."""
    if "# here" not in trial.source:
        return None
    record = ("record", "--idle", "--nonblocking", "--format", "raw", "--output", "profile", "--")
    trial.errors(TLSLAB.with_name("py-spy"), *record, trial.python, "app.py")
    samples: Counter[int] = Counter()
    for stack, _, count in (
        row.rpartition(" ") for row in (trial.folder / "profile").read_text().splitlines()
    ):
        if (lines := re.findall(r"\(app\.py:(\d+)\)", stack)) and "importlib" not in stack:
            samples[int(lines[-1])] += int(count)
    return {line for line, _ in samples.most_common(1)}


def by_gevents_monitor(trial: Trial) -> set[int] | None:
    if "gevent" not in trial.source:
        return None
    said = trial.errors(trial.python, "app.py", GEVENT_MONITOR_THREAD_ENABLE="1")
    return set(map(_innermost, re.findall(r"Blocked Stack(.*?)^Info:", said, re.DOTALL | re.MULTILINE)))


def by_blockbuster(trial: Trial) -> set[int] | None:
    if "asyncio" not in trial.source:
        return None
    said = trial.errors(trial.python, "-c", UNDER_BLOCKBUSTER)
    return {_innermost(said)} if "BlockingError" in said else set()


TOOLS: dict[str, Callable[[Trial], set[int] | None]] = {
    "tlslab": by_tlslab,
    "py-spy": by_py_spy,
    "gevent's monitor": by_gevents_monitor,
    "blockbuster": by_blockbuster,
}


def outcome(source: str, named: set[int] | None) -> str:
    marked = {number for number, line in enumerate(source.splitlines(), 1) if line.endswith("# here")}
    if named is None:
        return "-"
    if marked:
        return "found" if marked <= named else "missed"
    return "**accused**" if named else "quiet"


def main() -> None:
    print(f"| script | {' | '.join(TOOLS)} |\n{'|---' * (len(TOOLS) + 1)}|")
    with environment(PINS) as launch, launch.server.site(ServerProfile()) as site:
        for name, body in SCRIPTS.items():
            with tempfile.TemporaryDirectory() as folder:
                trial = Trial(launch.python, Path(folder), launch.variables(site))
                (trial.folder / "app.py").write_text(START + body)
                cells = [outcome(trial.source, tool(trial)) for tool in TOOLS.values()]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
