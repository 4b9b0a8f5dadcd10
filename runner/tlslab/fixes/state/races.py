"""Finds the steps of a task that were safe only while no other task could run between them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tlslab.fixes.state.places import starts_with
from tlslab.fixes.state.steps import WRITES, Action, HeldLock, Step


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
    if step.action is Action.NEW_SWITCH:
        for lock in (one for one in step.scope.locks if one.stops_scheduler):
            yield (
                lock.site,
                (
                    f"the thread lock taken at {lock.site} is held while {step.site} now lets others run, "
                    "so the next to want it would stop them all for good"
                ),
            )
    elif step.action is Action.OCCUPY and not _locks(step):
        yield (
            step.place[:3],
            f"{step.label} serves one caller at a time, and several can now use it at {step.site}",
        )
    elif step.action is Action.UPDATE and step.scope.thread and not _locks(step):
        yield (
            step.place[:3],
            f"{step.site} updates {step.label} with no lock, and now runs in several threads at once",
        )


def _race(steps: Sequence[Step], other: int, written: int) -> str | None:
    step, write = steps[other], steps[written]
    is_read_first = other < written
    if not (_goes_stale(step, write) if is_read_first else _counts_on(step, write)):
        return None
    between = steps[min(other, written) + 1 : max(other, written)]
    if _locks(step) & _locks(write) or not _can_both_run(step, write) or _had_a_switch(step, write, between):
        return None
    order = (
        f"{write.label} is read at {step.site} and written at {write.site}"
        if is_read_first
        else f"{write.label} is set at {write.site} and used at {step.site}"
    )
    if step.scope.thread and step.scope.thread == write.scope.thread:
        return f"{order}, by code that now runs in several threads at once"
    for switch in (one for one in between if one.action is Action.NEW_SWITCH):
        if _can_both_run(switch, step) and _can_both_run(switch, write):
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


def _locks(step: Step) -> set[HeldLock]:
    return {lock for lock in step.scope.locks if lock.is_exclusive}


def _checks_under_lock(read: Step, write: Step) -> bool:
    """Check for a read that is repeated once the lock is held, which makes up for any before it."""
    return bool(_locks(read) & _locks(write)) and _goes_stale(read, write)


def _can_both_run(one: Step, other: Step) -> bool:
    return not any((number, not holds) in other.scope.branches for number, holds in one.scope.branches)


def _had_a_switch(one: Step, other: Step, between: Sequence[Step]) -> bool:
    """Check that others could already run on every way from the one step to the other."""
    taken = one.scope.branches | other.scope.branches
    return any(step.action is Action.OLD_SWITCH and step.scope.branches <= taken for step in between)
