"""Faulty scripts and their healthy twins. A comment such as `# blocking` marks each line to be named."""

import re
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent
from typing import Any

from tlslab.analysis.entries import entry_of
from tlslab.results.model import own_frame
from tlslab.spec.cell import Cell, Label, Load, Recipe, Workload

CURRENT = (
    *("aiohttp==3.12.15", "eventlet==0.40.3", "gevent==24.11.1", "httpx==0.28.1", "requests==2.32.3"),
    *("tornado==6.5.2", "trio==0.30.0", "uvloop==0.21.0"),
    *("gunicorn==23.0.0", "uvicorn==0.35.0", "pytest==8.4.2"),
)
OLD = (
    *("gevent==1.4.0", "greenlet==0.4.15", "eventlet==0.25.2", "dnspython==1.16.0", "enum34==1.1.10"),
    *("monotonic==1.5", "six==1.12.0", "requests==2.21.0", "urllib3==1.24.1", "certifi==2019.3.9"),
    *("chardet==3.0.4", "idna==2.8", "tornado==4.5.3", "singledispatch==3.4.0.3", "backports-abc==0.5"),
)
RECIPES = {
    "3.12": Recipe("3.12", requirements=CURRENT),
    "2.7": Recipe("2.7.15", openssl="1.1.1", requirements=OLD),
    "2.6": Recipe(
        "2.6.9",
        openssl="1.0.2",
    ),
    "2.6 with gevent": Recipe("2.6.9", openssl="1.0.2", requirements=("gevent==1.1.2", "greenlet==0.4.15")),
}
KINDS = ("blocking", "queueing", "connections", "ca-loads", "shared-connection", "stale-reference")

_PRELUDE = 'import os; URL = os.environ["TLSLAB_URL"] + "/delay/0.2"'


@dataclass(frozen=True)
class Script:
    name: str
    body: str
    python: str = "3.12"
    count: int | None = None
    hangs: bool = False
    setting: str = ""
    held: int | None = None
    """With `setting`, what a queue must be said to wait behind."""
    says: str = ""
    """Words that the first finding must have."""

    @property
    def source(self) -> str:
        return _PRELUDE + dedent(self.body)

    def cell(self, folder: Path) -> Cell:
        (folder / "app.py").write_text(self.source)
        load = Load(count=self.count, overlap=bool(self.count), timeout=1 if self.hangs else 60)
        return Cell(Label("app"), RECIPES[self.python], Workload(folder / "app.py"), load=load)

    def lines(self, kind: str) -> list[int]:
        marked = enumerate(self.source.splitlines(), 1)
        return [number for number, line in marked if re.search(rf"#.* {kind}\b", line)]

    def check(self, result) -> None:
        """Assert that a watched run names every marked line, and no other."""
        assert result.python and not any("watch" in warning for warning in result.warnings), result
        faults = [found for found in result.findings if found.kind in KINDS and not found.remark]
        marked = sorted((kind, line) for kind in KINDS for line in self.lines(kind))
        assert sorted((found.kind, own_frame(found.stack).line) for found in faults) == marked, (
            [found.text for found in faults],
            result.output,
        )
        if not marked:
            assert result.exit_status == 0, result.output
            return
        assert self.says in faults[0].text, faults[0].text
        if self.held is not None:
            assert (faults[0].held, faults[0].setting) == (self.held, self.setting), faults[0]
        blocked = [found for found in faults if found.kind == "blocking"]
        assert blocked == sorted(blocked, key=lambda found: -found.seconds)
        blocked_at = entry_of(Cell(Label("app"), RECIPES[self.python]), result).blocked_at
        assert (blocked_at and blocked_at.stack) == (blocked[0].stack if blocked else None)


def on_both(name: str, body: str, **keys: Any) -> list[Script]:
    return [Script(name, body, **keys), Script(f"{name}, 2.7", body, python="2.7", **keys)]
