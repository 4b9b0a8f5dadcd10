"""Finds the steps of a task that were safe only while no other task could run between them."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from tlslab.fixes.source import names
from tlslab.fixes.state import remote
from tlslab.fixes.state.places import starts_with
from tlslab.fixes.state.steps import WRITES, Action, Step


def among(steps: Sequence[Step]) -> Iterator[tuple[object, str]]:
    """Yield what is at risk, as a key, with a sentence that says why."""
    by_root = defaultdict[str, list[int]](list)
    for index, step in enumerate(steps):
        yield from _alone(step)
        if step.place:
            by_root[step.place[0]].append(index)
    for indexes in by_root.values():
        for write in (index for index in indexes if steps[index].action in WRITES):
            is_checked = any(_checks_under_lock(steps[one], steps[write]) for one in indexes if one < write)
            for other in indexes:
                if not (is_checked and other < write) and (text := _race(steps, other, write)):
                    yield steps[write].place[:3], text


def _alone(step: Step) -> Iterator[tuple[object, str]]:
    if step.action is Action.OCCUPY and not step.locks:
        yield (
            step.place[:3],
            f"{step.label} serves one caller at a time, and several can now use it at {step.site}",
        )
    elif step.action is Action.UPDATE and step.scope.thread and not step.locks:
        yield (
            step.place[:3],
            f"{step.site} updates {step.label} with no lock, and now runs in several threads at once",
        )


def _race(steps: Sequence[Step], other: int, written: int) -> str | None:
    step, write = steps[other], steps[written]
    is_read_first = other < written
    if not (_goes_stale(step, write) if is_read_first else _counts_on(step, write)):
        return None
    return _unguarded(steps, other, written)


def on_servers(steps: Sequence[Step]) -> Iterator[tuple[object, str]]:
    """Yield each write to a server that depends on a read, which others can now make stale."""
    reads = [index for index, step in enumerate(steps) if step.action is Action.FETCH]
    for written, write in enumerate(steps):
        for read in (one for one in reads if one < written and write.action is Action.STORE):
            if _depends(write, steps[read], steps[read:written]) and (
                text := _unguarded(steps, read, written)
            ):
                yield write.site, text
    yield from _after_a_store(steps)


def _after_a_store(steps: Sequence[Step]) -> Iterator[tuple[object, str]]:
    """Yield each use of a key that all tasks share, where it counts on no other having come since a write.

    That is the reading back of what was written, or the storing of a counter's answer.
    """
    shared = [index for index, step in enumerate(steps) if remote.is_a_fixed_key(step.place)]
    for one, other in combinations(shared, 2):
        first, later = steps[one], steps[other]
        if first.action is not Action.STORE or not remote.are_on_one_server(first.place, later.place):
            continue
        if not remote.is_a_counter(first.site.node):
            is_read_back = later.action is Action.FETCH and later.place == first.place
            text = _unguarded(steps, other, one) if is_read_back else None
        else:
            text = _unguarded(steps, one, other) if first.site.node in later.inputs else None
        if text:
            yield later.site, text


def _depends(write: Step, read: Step, between: Sequence[Step]) -> bool:
    """Check for a write of what was read, or for one to that server after an amount was compared."""
    tests = [one for one in between if one.action is Action.TEST and read.site.node in one.inputs]
    if remote.are_related(read.place, write.place):
        return bool(tests) or read.site.node in write.inputs
    return remote.are_on_one_server(read.place, write.place) and any(map(_compares_amounts, tests))


def _compares_amounts(test: Step) -> bool:
    """Check the test, and the comparisons that feed it, as that of a function which it calls."""
    return any(_is_of_amounts(one) for one in test.inputs if isinstance(one, ast.Compare))


def _is_of_amounts(comparison: ast.Compare) -> bool:
    parts = list(ast.walk(comparison))
    is_of_a_status = any(names.last_name(one).startswith("status") for one in parts)
    return not is_of_a_status and any(isinstance(one, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for one in parts)


def _unguarded(steps: Sequence[Step], other: int, written: int) -> str | None:
    """Say how others can now run between two steps, if they can."""
    step, write, is_read_first = steps[other], steps[written], other < written
    between = steps[min(other, written) + 1 : max(other, written)]
    if step.locks & write.locks or not step.can_run_with(write) or _had_a_switch(step, write, between):
        return None
    order = (
        f"{write.label} is read at {step.site} and written at {write.site}"
        if is_read_first
        else f"{write.label} is set at {write.site} and used at {step.site}"
    )
    if step.scope.thread and step.scope.thread == write.scope.thread:
        return f"{order}, by code that now runs in several threads at once"
    for switch in (one for one in between if one.action is Action.NEW_SWITCH):
        if switch.can_run_with(step) and switch.can_run_with(write):
            return f"{order}, and {switch.site} now lets others change it in between"
    return None


def _goes_stale(read: Step, write: Step) -> bool:
    """Check that the write changes what an earlier step has read."""
    if read.action is Action.CONTENTS:
        return _is_inside(write, read)
    replaces = starts_with(read.place, write.place)
    if read.action is Action.REFER:
        return replaces
    return read.action is Action.READ and (replaces or _is_inside(write, read))


def _counts_on(read: Step, write: Step) -> bool:
    """Check that a later step may expect to find what was written."""
    if write.action is Action.ADD:
        return False
    if read.action is Action.USE:
        return (
            write.action is Action.SET
            and len(write.place) > len(read.place)
            and starts_with(write.place, read.place)
        )
    return _goes_stale(read, write)


def _is_inside(write: Step, read: Step) -> bool:
    """Check that the write is of an item of the container that was read."""
    rest = write.place[len(read.place) :]
    return starts_with(write.place, read.place) and bool(rest) and rest[0].startswith("[")


def _checks_under_lock(read: Step, write: Step) -> bool:
    """Check for a read that is repeated once the lock is held, which makes up for any before it."""
    return bool(read.locks & write.locks) and _goes_stale(read, write)


def _had_a_switch(one: Step, other: Step, between: Sequence[Step]) -> bool:
    """Check that others could already run on every way from the one step to the other."""
    taken = one.scope.branches | other.scope.branches
    return any(step.action is Action.OLD_SWITCH and step.scope.branches <= taken for step in between)
