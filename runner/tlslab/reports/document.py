"""The parts of an account, apart from how the terminal, Markdown or the page shows them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from tlslab.reports import format
from tlslab.results.model import Frame

_INNERMOST = 4


def _top_module(at: Frame) -> str:
    """Return the package that a frame is in, or the name of its file."""
    name = at.file.rpartition("/")[2] if at.file.startswith(("/", "~")) else at.file.partition("/")[0]
    return name.removesuffix(".py")


@dataclass(frozen=True)
class Stack:
    frames: Sequence[Frame]
    label: str = ""

    def lines(self) -> list[str]:
        """Return the user's own frames and the last few below them, with the calls between them folded."""
        lines = []
        last = len(self.frames) - 1
        own = {number for number, at in enumerate(self.frames) if at.owner == "script"}
        tail = max([last - _INNERMOST, *own])
        for is_shown, group in itertools.groupby(range(last + 1), lambda n: n in own or n > tail):
            run = {number: self.frames[number] for number in group}
            if not is_shown and len(run) > 1:
                modules = dict.fromkeys(map(_top_module, run.values()))
                lines.append(f"... {len(run)} calls through {', '.join(modules)}")
                continue
            for number, at in run.items():
                lines.append(format.frame(at))
                if at.code and (number == last or number in own):
                    lines.append(f"    {at.code}")
        return lines


@dataclass(frozen=True)
class Entry:
    text: str = ""
    notes: Sequence[str] = ()
    verbatim: str = ""
    """A patch, a command or a script's output, which is never wrapped."""
    stacks: Sequence[Stack] = ()


@dataclass(frozen=True)
class Section:
    title: str
    entries: Sequence[Entry]
    is_numbered: bool = False


def filled(*sections: Section) -> list[Section]:
    return [section for section in sections if section.entries]
