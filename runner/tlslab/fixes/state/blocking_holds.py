"""Recognises the taking and releasing of what the next caller waits for with its whole thread."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase
from tlslab.fixes.source.source_file import SourceFile
from tlslab.fixes.state import calls, effects, pooled_connections
from tlslab.fixes.state.effects import Effect
from tlslab.fixes.state.places import HTTP_CLIENTS
from tlslab.fixes.state.steps import HELD, THREAD_LOCK, Action
from tlslab.fixes.state.threads import SCHEDULERS

_OF_THREADS = ("threading", "thread", "_thread")
_NEVER_GREEN = ("fcntl", "msvcrt", "multiprocessing", "portalocker", "posix_ipc", "sysv_ipc", "fasteners")
_LOCK = re.compile(
    r"(.*_)?((r|f|rw|file|red)?lock(ed)?|mutex|sem|semaphore|synchroni[sz]ed|gen_[rw]lock)"
    r"|\w*(Lock(File)?|Mutex|Semaphore|Condition)|allocate_lock"
)
_BEGINS = re.compile(r"atomic|(start_|in_)?transaction|begin(_nested)?|db_session")
_CONNECTION = re.compile(r"(.*_)?(connect|conn|connection|db|Session\w*|sessionmaker)")
_LOCKS_A_FILE = ("fcntl.flock", "fcntl.lockf", "msvcrt.locking", "portalocker.lock")
_SQL_LOCKS = re.compile(r"advisory_lock|\bget_lock\(|\block\s+tables?\b", re.I)
_SQL_BEGINS = re.compile(r"^\W*(begin|start\s+transaction)\b|\bfor\s+update\b|advisory_xact_lock", re.I)
_SQL_ENDS = re.compile(r"^\W*(commit|rollback)\b|advisory_unlock|release_lock\(|\bunlock\s+tables\b", re.I)
_FILE = (HELD, "file"), "the file lock"
_LOCK_FILE = (HELD, "lock file"), "the lock file"
_TRANSACTION = (HELD, "transaction"), "the database transaction"


class Patched(NamedTuple):
    """Says which locks let other greenlets run while one waits."""

    has_green_threads: bool
    made_earlier: Collection[ast.AST]


def entered(project: Codebase, source: SourceFile, manager: ast.expr, patched: Patched) -> list[Effect]:
    """Return what a `with` or a decorator takes."""
    made = _kinds(project, source, manager)
    if any(_BEGINS.fullmatch(names.member(one)) for one in made):
        return [Effect(Action.TAKE, *_TRANSACTION)]
    if any(_LOCK.fullmatch(names.member(one)) for one in made):
        return list(_lock(project, source, manager, patched))
    return []


def left(project: Codebase, source: SourceFile, manager: ast.expr) -> list[Effect]:
    """Return what the end of a `with` releases, beside what it took itself."""
    made = _kinds(project, source, manager)
    if pooled_connections.is_a_session(project, source, manager):
        return [Effect(Action.RELEASE, *_TRANSACTION), pooled_connections.RETURNED]
    if any(names.member(one) in ("open", "fdopen") for one in made):
        return [Effect(Action.RELEASE, *_FILE)]
    others = (one for one in made if names.package(one) not in HTTP_CLIENTS)
    is_a_connection = any(_CONNECTION.fullmatch(names.member(one)) for one in others)
    return [Effect(Action.RELEASE, *_TRANSACTION), pooled_connections.RETURNED] if is_a_connection else []


def of_call(
    project: Codebase, source: SourceFile, function: ast.expr, args: Sequence[ast.expr], patched: Patched
) -> Iterator[Effect]:
    """Yield what a library's function or method takes or releases."""
    dotted, name = names.qualified(source, function), names.last_name(function)
    flags = {names.last_name(node) for one in args for node in ast.walk(one)}
    if isinstance(function, ast.Attribute):
        yield from pooled_connections.of_method(project, source, function, patched.has_green_threads)
    if dotted in _LOCKS_A_FILE:
        yield Effect(Action.RELEASE if flags & {"LOCK_UN", "LK_UNLCK"} else Action.TAKE, *_FILE)
    elif name == "close" or dotted == "portalocker.unlock":
        yield Effect(Action.RELEASE, *_FILE)
    elif "O_EXCL" in flags:
        yield Effect(Action.BORROW, *_LOCK_FILE)
    elif name == "unlink" or dotted == "os.remove":
        yield Effect(Action.RELEASE, *_LOCK_FILE)
    elif name == "enter_context" and args:
        yield from entered(project, source, args[0], patched)
    elif isinstance(function, ast.Attribute):
        yield from _of_a_lock(project, source, function, patched)
        yield from _of_a_database(project, source, function, args)


def _of_a_lock(
    project: Codebase, source: SourceFile, method: ast.Attribute, patched: Patched
) -> Iterator[Effect]:
    """Yield the taking or the return of a lock, or of an item of a pool."""
    name, owner = method.attr, method.value
    is_of_a_queue = name in ("get", "put", "put_nowait") and any(
        names.package(one).lower() == "queue" for one in calls.origin_names(project, source, owner)
    )
    if name.startswith("acquire") or name == "getconn" or (is_of_a_queue and name == "get"):
        is_a_lock = any(_LOCK.fullmatch(names.member(one)) for one in _kinds(project, source, owner))
        action = Action.TAKE if is_a_lock else Action.BORROW
        yield from (one._replace(action=action) for one in _lock(project, source, owner, patched))
    elif name.startswith("release") or name == "putconn" or is_of_a_queue:
        yield from (one._replace(action=Action.RELEASE) for one in _lock(project, source, owner, patched))


def _of_a_database(
    project: Codebase, source: SourceFile, method: ast.Attribute, args: Sequence[ast.expr]
) -> Iterator[Effect]:
    name = method.attr
    queries = [(source, args[0]), *project.values(source, args[0])] if args and "execute" in name else []
    text = " ".join(other.of(one) for other, one in queries if not names.is_read(one))
    on_tables = effects.on_storage(project, source, method, list(args)) if queries else ()
    if name in ("commit", "rollback") or _SQL_ENDS.search(text):
        yield Effect(Action.RELEASE, *_TRANSACTION)
    elif _SQL_LOCKS.search(text):
        yield Effect(Action.TAKE, *_TRANSACTION)
    elif (
        name in ("begin", "with_for_update", "select_for_update")
        or _SQL_BEGINS.search(text)
        or any(one.action is Action.ADD for one in on_tables)
    ):
        yield Effect(Action.BORROW, *_TRANSACTION)


def _lock(project: Codebase, source: SourceFile, lock: ast.expr, patched: Patched) -> Iterator[Effect]:
    """Yield the taking of a lock, unless the scheduler runs other tasks while one waits for it."""
    packages = set(map(names.package, _kinds(project, source, lock)))
    made = calls.origins(project, source, lock)
    is_green = patched.has_green_threads and not any(call in patched.made_earlier for _, call in made)
    if packages & set(SCHEDULERS) or (is_green and not packages & set(_NEVER_GREEN)):
        return
    if not packages & set(_OF_THREADS):
        yield Effect(Action.TAKE, (HELD, effects.label_of(lock)), "the lock")
    elif not made or not all(_is_own(source, lock, call) for _, call in made):
        yield Effect(Action.TAKE, (THREAD_LOCK, effects.label_of(lock)), "the thread lock")


def _is_own(source: SourceFile, lock: ast.expr, call: ast.Call) -> bool:
    is_local = isinstance(lock, ast.Name | ast.Call) and source.function(call) is source.function(lock)
    return is_local and names.last_name(call.func) != "setdefault"


def _kinds(project: Codebase, source: SourceFile, node: ast.expr) -> list[str]:
    """Return the names of what may have made an object, or else its own name."""
    found = []
    if isinstance(node, ast.Subscript):  # one for each key
        tables = calls.origins(project, source, node.value)
        found += [names.qualified(other, factory) for other, call in tables for factory in call.args[:1]]
    for other, call in calls.origins(project, source, node):
        if names.last_name(call.func) == "setdefault" and call.args and isinstance(call.args[-1], ast.Call):
            found.append(project.callee(other, call.args[-1]))
        elif calls.classes(project, other, call.func):
            found += calls.library_bases(project, other, call.func) or [""]
        else:
            found.append(project.callee(other, call) or names.last_name(call.func))
    return found or [names.qualified(source, node) or names.last_name(node)]
