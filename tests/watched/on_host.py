"""Runs a script under the probe in the host's Python, against the real server and with no sandbox."""

import contextlib
import resource
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from support import ROOT, make_venv, write
from tlslab.analysis import findings
from tlslab.analysis.findings import blocking
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.result import result_of, with_findings
from tlslab.engine.session import Session
from tlslab.execution.events import parse_events
from tlslab.execution.observation import Ending, Observation
from tlslab.execution.server_client import Server
from watched import CURRENT, Script

HUNG_SECONDS = 2 * blocking.HUNG_SECONDS
"""A starved sampler sees neither the beginning of a wait nor its end."""
_BENEATH = ("anyio==4.17.0", "greenlet==3.5.6", "httpcore==1.0.9", "urllib3==2.8.1")
"""Dependencies whose stacks and attributes the findings are read from."""


def _make_environment(folder: Path) -> Path:
    """Make a venv with a copy of the probe. Only what the scripts import is compiled, as they import it."""
    shutil.copytree(ROOT / "probe", make_venv(folder, *CURRENT, *_BENEATH, compiled=False) / "probe")
    return folder / "bin/python"


def host_python(once) -> Path:
    """Return the Python of the one environment that has every client and scheduler."""
    return once("the probe's environment", _make_environment)


@contextlib.contextmanager
def lab_server():
    with Session("local") as session:
        yield Server(session.builder.local)


def _children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _has_hung(process: subprocess.Popen) -> bool:
    """Wait until the process ends, or its main thread has slept through HUNG_SECONDS."""
    thread, last, since = Path(f"/proc/{process.pid}/task/{process.pid}"), None, time.monotonic()
    while process.poll() is None:
        is_asleep = (thread / "stat").read_text().rpartition(")")[2].split()[0] == "S"
        clocks = (thread / "schedstat").read_text()
        if not is_asleep or clocks != last:
            last, since = clocks, time.monotonic()
        elif time.monotonic() - since > HUNG_SECONDS:
            return True
        time.sleep(0.05)
    return False


@dataclass(frozen=True)
class Host:
    python: Path
    server: Server

    @property
    def probe(self) -> Path:
        return self.python.parents[1] / "probe"

    def _trust(self, script: Script, folder: Path) -> dict[str, str]:
        """Make clients trust the lab's CA. A store of real size is dear, so only its subject gets one."""
        ca = write(folder / "ca.pem", self.server.ca)
        write(folder / "site-packages/certifi.py", f"def where(): return {str(ca)!r}")
        real = self.python.parents[1].glob("lib/*/site-packages/certifi/cacert.pem")
        others = next(real).read_text() if script.lines("ca-loads") else ""
        store = write(folder / "store.pem", others + self.server.ca)
        return {"TLSLAB_CA": str(ca), "SSL_CERT_FILE": str(store)}

    def observe(
        self, script: Script, folder: Path, watchers: tuple[str, ...], round_: dict | None = None
    ) -> Observation:
        cell, events, output = script.cell(folder), write(folder / "events", ""), folder / "output"
        with self.server.site(cell.server, round_=round_) as site, output.open("w") as log:
            variables = self._trust(script, folder) | {
                "PYTHONPATH": f"{self.probe}:{folder / 'site-packages'}",
                "TLSLAB_EVENTS": str(events),
                "TLSLAB_WATCH": " ".join(watchers),
                "TLSLAB_INJECT": cell.server.inject.name if cell.server.inject else "",
                "TLSLAB_URL": site.https_url,
                "TLSLAB_HTTP_URL": site.http_url,
            }
            command = [self.python, "-u", self.probe / "launch.py", "app.py"]
            began, cpu = time.monotonic(), _children_cpu()
            with subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log) as process:
                try:
                    if has_hung := script.hangs and _has_hung(process):
                        process.send_signal(signal.SIGURG)  # as the runner does at the timeout
                    process.wait(120)
                finally:
                    process.kill()
            seconds, ledger = time.monotonic() - began, site.ledger()
        ending = Ending(process.pid, process.returncode, None, seconds, _children_cpu() - cpu)
        return Observation(
            ending, ledger, parse_events(events.read_text().splitlines()), output.read_text(), has_hung
        )

    def result(self, script: Script, folder: Path, is_watched: bool = True) -> Judgement:
        cell = script.cell(folder)
        seen = self.observe(script, folder, findings.watchers() if is_watched else ())
        patching = script.lines("stale-reference") and self.observe(script, folder, (findings.TIMELINE,))
        return with_findings(cell, result_of(cell, seen), seen, is_watched, patching or None)
