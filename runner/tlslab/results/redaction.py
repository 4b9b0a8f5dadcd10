"""Masks the secrets in results, key by key, before they are written, wrapped or cut for display."""

from collections.abc import Iterator
from typing import Any, TypeVar

from tlslab.base.masking import file_masks, secrets
from tlslab.results.model import CellResult, Finding, Fix, Frame, Record

Result = TypeVar("Result", bound=Record)

_THE_LABS_OWN = {
    *("verdict", "expected", "role", "backend", "lock", "kind", "owner", "error_source", "ended", "side"),
    *("measure", "python", "openssl", "cryptography_openssl", "tlslab", "packages", "settings", "spans"),
    *(
        "tls_versions",
        "log",
        "safety",
        "method",
        "grid",
        "axes",
        "ranges",
        "unless",
        "nearest_healthy",
        "own_packages",
    ),
}
"""Keys that hold no text of the user's, or only masked text. A variable that equals one must not hide it."""
_NOT_A_SERVICES = {
    *("id", "stage", "variant", "cell", "baseline", "note", "command", "stage_command", "sources", "url"),
    *("file", "function", "code", "change", "where", "weakens", "next", "highlight", "conflicts", "classes"),
    *("timeline", "unpatched", "stale", "import_order", "published", "culprits", "version", "answers"),
    *("last_good", "first_bad", "undecided", "handshake_ends", "fixes", "skipped_packages"),
    *("library_change", "rules", "matrix"),
}
"""Keys whose text no service wrote, so that a plain word or a number in it is not a variable's value."""


def redacted(result: Result) -> Result:
    """Return a copy in which no secret is left. Text under any key not named above may be a service's."""
    for cell in [result] if isinstance(result, CellResult) else getattr(result, "cells", ()):
        secrets.declare_public(_public_names(cell))
    masked: Result = _masked(result, is_quoted=not isinstance(result, Fix))
    return masked


def _public_names(cell: CellResult) -> Iterator[str]:
    yield from cell.packages
    stacks: list[list[Frame]] = [cell.error_stack, *(finding.stack for finding in cell.findings)]
    for name in (*cell.sources, *(at.file for stack in stacks for at in stack)):
        yield from secrets.names_of_file(name)


def _masked(value: Any, is_quoted: bool) -> Any:
    if isinstance(value, str):
        return secrets.redact(value, is_quoted)
    if isinstance(value, list):
        return [_masked(item, is_quoted) for item in value]
    if isinstance(value, Record):
        is_quoted &= not (isinstance(value, Finding) and value.QUOTES_ONLY_CODE)
        masked_items = (
            (key, old, _under(key, old, is_quoted and not _is_code(value, key))) for key, old in value
        )
        # Only what changes is set, since a finding writes each figure that was.
        changed = {key: new for key, old, new in masked_items if new != old}
        return value.model_copy(update=changed)
    if not isinstance(value, dict):
        return value
    masked: dict[Any, Any] = {}
    for key, item in value.items():
        key, item = _masked(key, is_quoted), _masked(item, is_quoted)
        is_count = isinstance(item, int) and isinstance(masked.get(key), int)
        masked[key] = masked[key] + item if is_count else item
    return masked


def _is_code(record: Record, key: str) -> bool:
    """Check for a cause that is told by a finding which quotes only code."""
    if not (key == "cause" and isinstance(record, CellResult) and record.cause):
        return False
    return any(one.QUOTES_ONLY_CODE and record.cause.text.startswith(one.text) for one in record.findings)


def _under(key: str, value: Any, is_quoted: bool) -> Any:
    if key in _THE_LABS_OWN:
        return value
    if key == "sources":
        value = {name: file_masks.in_python(text) for name, text in value.items()}
    elif key == "code" and isinstance(value, str):
        value = file_masks.in_python(value)
    return _masked(value, key == "detail" or (is_quoted and key not in _NOT_A_SERVICES))
