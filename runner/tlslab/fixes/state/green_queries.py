"""Puts a task's steps as they are for a database whose queries let other greenlets run."""

import re
from collections.abc import Sequence
from dataclasses import replace

from tlslab.fixes.state.places import ANY_ITEM
from tlslab.fixes.state.steps import HELD, Action, Step

_ROW = ("objects", ANY_ITEM)
_READS = (Action.READ, Action.REFER, Action.CONTENTS)
_LOCKS_ITS_ROWS = re.compile(r"for[_\s]+(no\s+key\s+)?update\b", re.IGNORECASE)


def as_they_happen(steps: Sequence[Step]) -> list[Step]:
    """Read an ORM's fields where their row is fetched, and drop what the database's own locks keep safe.

    A transaction may be held across a switch, since the next to want its locks now lets others run too.
    """
    found: list[Step] = []
    for step in steps:
        is_a_field = step.place[-3:-1] == _ROW
        fetches = [at for at, one in enumerate(found) if is_a_field and _fetches(one, step)]
        if fetches and step.action in (*_READS, Action.UPDATE):
            fetch = found[fetches[-1]]
            found.insert(fetches[-1], replace(fetch, place=step.place, label=step.label))
            found += [replace(step, action=Action.SET)] if step.action is Action.UPDATE else []
        elif step.place != (HELD, "transaction") and not (
            step.action is Action.USE and "objects" in step.place
        ):
            found.append(step)
    return [step for step in found if not (step.action in _READS and _locks_its_rows(step))]


def _fetches(step: Step, field: Step) -> bool:
    return step.action is Action.READ and step.place == field.place[:-1]


def _locks_its_rows(step: Step) -> bool:
    source, node = step.site
    statement = source.statement(node)
    is_simple = not hasattr(statement, "body")
    return is_simple and bool(_LOCKS_ITS_ROWS.search(source.of(statement)))
