"""The cause of a crash: the signal, the code that was running, and what it last said."""

import re
from collections.abc import Iterator

from tlslab.analysis.error_sentences import shortened
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.parties import Parties
from tlslab.analysis.tracebacks import Crash
from tlslab.base.text import plural
from tlslab.results.model import Cause, Verdict, own_frame

RANK = 40

_COMPLAINT = re.compile(
    r"warning|error|assert|corrupt|free\(|double free|alloc|abort|fatal|panic|terminat", re.I
)
_ONLY_THE_SIGNAL = re.compile(r"Fatal Python error: (Segmentation|Aborted|Bus error|Illegal|Floating)")


def explain(run: Judgement) -> Cause | None:
    if run.verdict != Verdict.CRASH:
        return None
    said = [line for line in run.last_words if _COMPLAINT.search(line) and not _ONLY_THE_SIGNAL.match(line)]
    crash = (run.failure and run.failure.crash) or Crash()
    if not (run.error_stack or said):
        return None
    parties = Parties(run)
    sentences = [*_where(run, crash, parties)]
    if said:
        # A warning begins with the path of the file that gave it.
        sentences.append(
            f'Its last complaint was "{shortened(re.sub(r"^[/<][^:]*:[0-9]+: ", "", said[-1]))}".'
        )
    sentences += filter(None, [parties.conflict_between([*run.error_stack, *crash.extensions])])
    return Cause(text=" ".join(sentences), stack=run.error_stack)


def _where(run: Judgement, crash: Crash, parties: Parties) -> Iterator[str]:
    stack = run.error_stack
    signal = run.error if (run.error or "").startswith("SIG") else None
    died = f"The process died of {signal}" if signal else "A worker died of a fatal signal"
    if not stack:
        yield f"{died}, and left no stack to say where."
        return
    top, caller, own = stack[-1], parties.caller_in(stack), own_frame(stack)
    code = f"in the C extension of {parties.at(crash.extensions[0])}, " if crash.extensions else ""
    function = f"`{top.function}` of " if top.function.isidentifier() else ""
    doing = "while a C extension was being loaded for" if crash.is_loading else "under"
    called = f", called from {parties.at(caller)}" if caller and top.owner != "script" else ""
    yield f"{died} {code}{doing} {function}{parties.at(top)}{called}."
    if own and own not in (top, caller):
        yield f"Your code was at {own}."
    if alike := sum(str(top) == str(other) for other in crash.other_threads):
        yield f"{plural(alike, 'other thread')} stood at the same line."
