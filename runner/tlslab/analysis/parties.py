"""Says whose code a frame is: the user's, Python's, or a package's with its version."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from tlslab.analysis.judgement import Judgement
from tlslab.results.model import Frame

YOUR_CODE = "your code"
_CONTIGUOUS = 20
"""The probe cuts the middle out of a deep stack, and keeps this many frames at its end."""


@dataclass(frozen=True)
class Parties:
    run: Judgement

    def package_of(self, frame: Frame) -> str | None:
        """Return the installed package that a frame's file belongs to, by its name in `packages`."""
        if frame.owner != "package":
            return None
        # Cython keeps the paths of the source tree, and a command is named after its package.
        parts = re.sub(r"^(src|bin)/|\.[^/]*$", "", frame.file).split("/")
        owners = self.run.failure.distributions if self.run.failure else {}
        folders = ("/".join(parts[:depth]) for depth in range(len(parts), 0, -1))
        wanted = canonicalize_name(next((owners[folder] for folder in folders if folder in owners), parts[0]))
        return next((name for name in self.run.packages if canonicalize_name(name) == wanted), None)

    def name_of(self, frame: Frame) -> str:
        if frame.owner == "script":
            return YOUR_CODE
        if frame.owner == "stdlib":
            return f"Python {self.run.python}" if self.run.python else "Python"
        if package := self.package_of(frame):
            return f"{package} {self.run.packages[package]}"
        return "generated code" if frame.file.startswith("<") else frame.file.lstrip("/").partition("/")[0]

    def at(self, frame: Frame) -> str:
        """Return, say, "urllib3 2.2.1 (urllib3/connection.py:203)"."""
        return f"{self.name_of(frame)} ({frame if frame.line else frame.file})"

    def caller_in(self, stack: Sequence[Frame]) -> Frame | None:
        """Return the frame that called into the last frame's package. Python's own only pass a call on."""
        callee = self.name_of(stack[-1])
        callers = reversed(stack[-_CONTIGUOUS:])
        return next((at for at in callers if at.owner != "stdlib" and self.name_of(at) != callee), None)

    def conflict_between(self, frames: Sequence[Frame]) -> str | None:
        """Say which of these frames' packages declares that it cannot work with another of them."""
        involved = {canonicalize_name(name) for frame in frames if (name := self.package_of(frame))}
        for conflict in self.run.conflicts:
            found = re.search(r"(?P<said>(\S+) \S+ requires .*, but ([\w.-]+)\S* is installed)", conflict)
            if found and {canonicalize_name(found[2]), canonicalize_name(found[3])} <= involved:
                return f"{found['said']}."
        return None
