"""Names the outcome of a run by its verdict and its cause, so that runs with one fault get one name."""

import re
from collections.abc import Collection

from tlslab.analysis import findings, injected_faults
from tlslab.analysis.error_identity import error_type
from tlslab.analysis.judgement import Judgement
from tlslab.base.masking.secrets import redact
from tlslab.results.model import BROKEN, HEALTHY, Verdict

_RECURSION = "maximum recursion depth"
_MODULE = re.compile(r"No module named '?([\w.]+)")
_MISSING_NAME = re.compile(
    r"(?:cannot import name|has no attribute|keyword argument|undefined symbol:) '?(\w+)"
)
_TLS_REASON = re.compile(r"\[(?:SSL|X509): (\w+)\]|'SSL routines', '\w*', '([\w ]+)'")


def outcome_of(run: Judgement, kinds: Collection[str] = ()) -> str:
    """Return VERDICT, or VERDICT: CAUSE. A healthy verdict's cause is a finding of one of the kinds."""
    if run.verdict in HEALTHY:
        cause = ", ".join(sorted(kinds_named(run, kinds)))
    elif run.verdict == Verdict.HANG:
        cause = next((found.kind for found in injected_faults.found_in(run)), "")
    else:
        cause = _kind_of_error(run) if run.verdict in BROKEN else ""
    return f"{run.verdict}: {cause}" if cause else run.verdict


def parts_of(outcome: str) -> tuple[str, str | None]:
    """Return an outcome's verdict and its cause."""
    verdict, _, cause = outcome.partition(": ")
    return verdict, cause or None


def kinds_named(run: Judgement, words: Collection[str]) -> set[str]:
    """Return the kinds of the run's findings that these words of --fail-on name."""
    return {found.kind for found in findings.typed(run.findings) if found.is_named_by(words)}


def _kind_of_error(run: Judgement) -> str:
    """Name an error by what stays the same over Pythons and releases: its wording and wrappers do not."""
    error = redact(run.inner_error or "", is_quoted=True)
    if _RECURSION in error:
        return "RecursionError"
    if reason := _TLS_REASON.search(error):
        return (reason[1] or reason[2]).upper().replace(" ", "_")
    if module := _MODULE.search(error):
        return f"no module {module[1]}"
    if missing := _MISSING_NAME.search(error):
        return f"no {missing[1]}"
    name = error_type(error).rpartition(".")[2]
    if run.verdict == Verdict.CRASH or name.isidentifier():
        return name
    return "a failed load" if run.load else "an exit status"
