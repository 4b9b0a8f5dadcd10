"""Tells one error from another."""

import re
from functools import lru_cache


def error_type(error: str | None) -> str:
    return (error or "").partition("\n")[0].partition(":")[0]


@lru_cache
def steady_text(error: str | None) -> str:
    """Return the error without the ports, addresses, paths and numbers that differ from run to run."""
    return re.sub(r"0x[0-9a-f]+|\d+|(?<![\w.])/[^\s'\")]+", "#", error or "")


def is_timeout(error: str | None) -> bool:
    """Check whether a timeout expired. A TypeError that merely mentions one does not count."""
    name = error_type(error).rpartition(".")[2]
    is_io_error = re.fullmatch(r"(SSL|URL|OS|IO|Connection|MaxRetry)Error|error", name)
    return "timeout" in name.lower() or bool(is_io_error and "timed out" in (error or ""))


def mentions_a_refused_connection(text: str | None) -> bool:
    return bool(re.search(r"Connection ?refused|ECONNREFUSED|Errno 111", text or "", re.IGNORECASE))
