"""Faulty scripts and their healthy twins. A comment such as `# blocking` marks each line to be named."""

import re
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent
from typing import Any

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
ENVIRONMENTS = {"3.12": ("3.12", CURRENT), "2.7": ("2.7.15", OLD)}

_PRELUDE = 'import os; URL = os.environ["TLSLAB_URL"] + "/delay/0.2"'


@dataclass(frozen=True)
class Script:
    name: str
    body: str
    python: str = "3.12"
    count: int | None = None
    timeout: float = 60
    setting: str | None = None
    held: int | None = None
    """With `setting`, what a queue must be said to wait behind."""
    says: str = ""
    """Words that the first finding must have."""

    @property
    def source(self) -> str:
        return _PRELUDE + dedent(self.body)

    def cell(self, folder: Path) -> Cell:
        (folder / "app.py").write_text(self.source)
        python, pins = ENVIRONMENTS[self.python]
        load = Load(count=self.count, overlap=bool(self.count), timeout=self.timeout)
        return Cell(Label("app"), Recipe(python, requirements=pins), Workload(folder / "app.py"), load=load)

    def lines(self, kind: str) -> list[int]:
        marked = enumerate(self.source.splitlines(), 1)
        return [number for number, line in marked if re.search(rf"#.* {kind}\b", line)]


def on_both(name: str, body: str, **keys: Any) -> list[Script]:
    return [Script(name, body, **keys), Script(f"{name}, 2.7", body, python="2.7", **keys)]
