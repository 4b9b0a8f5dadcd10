"""Other interpreters, where the fault points at Python or OpenSSL. A diff cannot hold these."""

import re
from collections.abc import Iterator
from dataclasses import replace

from tlslab.analysis.error_identity import error_type
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.refusals import AFTER_THE_HANDSHAKE, refusals_in
from tlslab.fixes.candidate import Candidate, FaultContext
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.versions import interpreters
from tlslab.fixes.versions.missing_names import Missing, missing_in
from tlslab.results.model import BROKEN, Verdict

_SHARES = (0.75, 0.65, 0.55)
BEST = Priority(Tier.WEAK, share=_SHARES[0])
_FROM_OPENSSL = re.compile(r"\[SSL[:\]]|\bOpenSSL \d")
_NO_MODULE = re.compile(r"No module named '?(\w+)")


def propose(context: FaultContext) -> Iterator[Candidate]:
    """Yield the nearest few. They come last where a package led to the fault, since it may have caught up."""
    result = context.result
    if observation := observation_of(result):
        has_package = any(frame.owner == "package" for frame in result.error_stack)
        tier = Tier.LAST_RESORT if has_package and not _FROM_OPENSSL.search(result.error or "") else Tier.WEAK
        for share, candidate in zip(_SHARES, interpreters.neighbours(context), strict=False):
            yield replace(candidate, priority=Priority(tier, share=share), observation=observation)


def observation_of(result: Judgement) -> str:
    """Say how the fault points at Python or OpenSSL, or return "" if it does not."""
    if result.verdict not in BROKEN:
        return ""
    error, missing = result.error or "", missing_in(result)
    module = _NO_MODULE.search(error)
    if _FROM_OPENSSL.search(error):
        return "the error names OpenSSL or comes from it"
    if any(refusal not in AFTER_THE_HANDSHAKE for refusal in refusals_in(result)):
        return "the TLS connection failed"
    if (missing and missing.is_in_stdlib) or (module and Missing(module=module[1]).is_in_stdlib):
        return "the run missed a name of the standard library"
    if error_type(error) == "SyntaxError":
        return "this Python could not read a file's syntax"
    owners = [frame.owner for frame in result.error_stack]
    if owners[-1:] == ["stdlib"] and ("package" not in owners or result.verdict == Verdict.CRASH):
        return "the run failed in the standard library"
    return ""
