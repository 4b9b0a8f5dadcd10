"""The outcome of one attempt at a build, as `images/prepare.py` and `images/build_wheel.py` leave it."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tlslab.base.text import last_lines

_MISSING_HEADER = re.compile(r"fatal error: ([^\s:]+): No such file")
_MISSING_LIBRARY = re.compile(r"cannot find -l([\w+.-]*\w)")
_MISSING_MODULE = re.compile(r"No module named '?(\w+)")
_COMPILER_ERROR = re.compile(r"^\S+:\d+(?::\d+)?: (?:fatal )?error: .*|^.*\bld: cannot find .*", re.MULTILINE)
_SHOWN = 4
_WIDTH = 240


@dataclass(frozen=True)
class Attempt:
    has_succeeded: bool
    log: str
    needs_compiler: bool
    """It had none, and tried to use one. It may have succeeded all the same."""
    requires: tuple[str, ...]
    """The Python packages that it asked for while it ran."""
    wheel: Path | None
    links: tuple[str, ...]
    """The shared libraries that the wheel loads, but for glibc's."""

    @classmethod
    def read(cls, out: Path) -> Self:
        def text(name: str) -> str:
            return (out / name).read_text(errors="replace") if (out / name).exists() else ""

        links = text("links.json")
        return cls(
            bool(links) or (out / "installed").exists(),
            text("log"),
            (out / "needs-compiler").exists(),
            tuple(filter(None, map(str.strip, text("requires").splitlines()))),
            next(out.glob("*.whl")) if links else None,
            tuple(json.loads(links or "[]")),
        )

    @property
    def missing_headers(self) -> list[str]:
        return list(dict.fromkeys(_MISSING_HEADER.findall(self.log)))

    @property
    def missing_libraries(self) -> list[str]:
        return [f"lib{name}" for name in dict.fromkeys(_MISSING_LIBRARY.findall(self.log))]

    @property
    def missing_modules(self) -> list[str]:
        return [] if self.has_succeeded else _MISSING_MODULE.findall(last_lines(self.log, 10))

    @property
    def has_compiler_errors(self) -> bool:
        return bool(_COMPILER_ERROR.search(self.log))

    @property
    def errors(self) -> list[str]:
        """The compiler's first errors, or else the last lines of the log."""
        lines = list(dict.fromkeys(_COMPILER_ERROR.findall(self.log)))[:_SHOWN]
        lines = lines or [line for line in self.log.splitlines() if line.strip(" \t^~")][-_SHOWN:]
        return [line.strip()[:_WIDTH] for line in lines]
