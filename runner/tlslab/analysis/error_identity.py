"""Tells one error from another."""

import re
from functools import lru_cache

_REPR = re.compile(
    r"<(?!\w+ error )((?:function )?[\w.]+)[^<>]*?(?:0x[0-9a-f]|\w=|started |running at )[^<>]*>", re.I
)
_VARYING = re.compile(
    r"""
    \b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b                 # a UUID
    | \b(?=[a-f]*\d)[0-9a-f]{12,}\b | 0x[0-9a-f]+                 # an id or an address in memory
    | (?<![\w:])(?=[0-9a-f:]*(::|(:[0-9a-f]+){7}))[0-9a-f:]{3,}(?![\w:])   # an IPv6 address
    | (?<![\w.])\.{0,2}/[^\s'")]+ | [\w.-]+(/[\w.-]+)+\.\w+       # a path
    | \btmp\w{6,}                                                 # a temporary name
    | \bMainThread\b | \b(Dummy|DummyThread|Thread)-\d+(\ \(\w+\))?
    | (?<!\w)-\d+ | \d+
    """,
    re.IGNORECASE | re.VERBOSE,
)


def error_type(error: str | None) -> str:
    return (error or "").partition("\n")[0].partition(":")[0]


@lru_cache
def steady_text(error: str | None) -> str:
    """Return the error without the numbers, addresses, paths, ids and reprs that differ from run to run."""
    text, count = error or "", 1
    while count:  # one object's repr may hold another's
        text, count = _REPR.subn(r"{\1 0x0}", text)
    return _VARYING.sub("#", text)


def is_timeout(error: str | None) -> bool:
    """Check whether a timeout expired. A TypeError that merely mentions one does not count."""
    name = error_type(error).rpartition(".")[2]
    is_io_error = re.fullmatch(r"(SSL|URL|OS|IO|Connection|MaxRetry)Error|error", name)
    return "timeout" in name.lower() or bool(is_io_error and "timed out" in (error or ""))


def mentions_a_refused_connection(text: str | None) -> bool:
    return bool(re.search(r"Connection ?refused|ECONNREFUSED|Errno 111", text or "", re.IGNORECASE))
