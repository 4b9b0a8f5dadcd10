"""The caution on going back to an older Python or OpenSSL."""

from collections.abc import Iterator

from tlslab.fixes.cure import Cure
from tlslab.fixes.versions import interpreters


def find(cure: Cure) -> Iterator[str]:
    yield from interpreters.cautions(cure.fault.result, cure.changes)
