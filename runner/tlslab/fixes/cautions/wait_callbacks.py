"""Cautions for what psycopg2 no longer does under a wait callback. `switching` has the races."""

import re
from collections.abc import Iterator
from itertools import islice

from tlslab.fixes.cautions.evidence.green_calls import GreenCalls
from tlslab.fixes.cautions.evidence.mentions import uses
from tlslab.fixes.cure import Cure
from tlslab.fixes.suite_edits import OF_TESTS

_REFUSED = {
    **dict.fromkeys(("copy_from", "copy_to", "copy_expert", "CopyManager", "CopyMapping"), "COPY"),
    "lobject": "large objects",
}
_TIMEOUT = re.compile(rb"PGCONNECT_TIMEOUT|\bconnect_timeout\b")
_OF_POSTGRES = re.compile(rb"postgres|psycopg|\bPG|DATABASE|create_engine", re.IGNORECASE)


def find(cure: Cure) -> Iterator[str]:
    if GreenCalls(cure).has_new_wait_callback:
        for check in (_refused_calls, _ignored_timeouts):
            yield from islice(check(cure), 1)
        if not cure.files.is_whole:
            yield "The project is too large to check that it uses no COPY, which fails under a wait callback"


def _refused_calls(cure: Cure) -> Iterator[str]:
    for _, word, site in uses(cure, *_REFUSED):
        yield f"{site} uses {_REFUSED[word]}, which psycopg2 refuses once it has a wait callback"


def _ignored_timeouts(cure: Cure) -> Iterator[str]:
    files = cure.fault.files
    settings = {f"--env {name}": f"{name}={value}".encode() for name, value in cure.cell.workload.settings}
    for name, content in {**files.python, **files.configuration, **settings}.items():
        if _TIMEOUT.search(content) and _OF_POSTGRES.search(content) and not OF_TESTS.search(name):
            yield f"The connect_timeout in {name} no longer holds: libpq ignores it under a wait callback"
