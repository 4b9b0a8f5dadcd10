"""The steps of a task: its reads and writes of shared state, and the points at which others may run."""

import ast
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from tlslab.fixes.source.codebase import Located
from tlslab.fixes.state.places import Place


class Action(Enum):
    READ = auto()
    REFER = auto()
    """Takes a reference to an object, and does not look inside."""
    CONTENTS = auto()
    """Reads a local variable, which shows later changes inside its object, but not a new object."""
    USE = auto()
    """Has a library work with an object, while other tasks run."""
    OCCUPY = auto()
    """Waits on a connection that serves one caller at a time."""
    SET = auto()
    """Writes what the task may count on afterwards."""
    ADD = auto()
    """Writes what spoils nothing for another writer: an item under its own key, or what was absent."""
    UPDATE = auto()
    """Reads and writes in one statement, as `count += 1` does."""
    TAKE = auto()
    """Takes a lock that blocks the thread, or sets something for the whole process."""
    BORROW = auto()
    """As TAKE, but only if a release follows: a write that waits for a commit, or a constant setting."""
    RELEASE = auto()
    FETCH = auto()
    """Reads from a server."""
    STORE = auto()
    """Writes to a server."""
    TEST = auto()
    """Decides how to go on, once something is fetched."""
    OLD_SWITCH = auto()
    NEW_SWITCH = auto()


WRITES = (Action.SET, Action.ADD, Action.UPDATE)
THREAD_LOCK, HELD, PROCESS = "<thread lock>", "<held>", "<process>"
"""The roots of the places that are taken and released."""
DRAWN = "<drawn>"
"""The place of a connection from a pool that fails once it is empty, and makes nobody wait."""


class HeldLock(NamedTuple):
    site: Located[ast.expr]
    entry: int
    """Tells apart two times at which the same lock is held."""
    is_exclusive: bool
    """False for a semaphore that lets several in."""


@dataclass(frozen=True)
class Scope:
    branches: frozenset[tuple[int, bool]] = frozenset()
    """Each test that leads here, by its number, with the outcome that does."""
    locks: tuple[HeldLock, ...] = ()
    thread: Located[ast.AST] | None = None
    """What has newly put this code into a thread."""
    is_logged: bool = False

    def excludes(self, other: "Scope") -> bool:
        return any((number, not holds) in other.branches for number, holds in self.branches)


@dataclass(frozen=True)
class Step:
    action: Action
    site: Located[ast.AST]
    scope: Scope
    place: Place = ()
    label: str = ""
    """What to call the place. It quotes no literal."""
    inputs: frozenset[ast.AST] = frozenset()
    """The code that feeds a STORE or a TEST."""

    @property
    def locks(self) -> set[HeldLock]:
        """Those held that let one task in."""
        return {lock for lock in self.scope.locks if lock.is_exclusive}

    def can_run_with(self, other: "Step") -> bool:
        return not self.scope.excludes(other.scope)
