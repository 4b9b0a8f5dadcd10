"""A client that failed on another event loop than the one to which it belongs."""

from tlslab.analysis import sites
from tlslab.analysis.error_sentences import with_message
from tlslab.analysis.foreign_loop import foreign_loop_in
from tlslab.analysis.judgement import Judgement
from tlslab.results.model import Cause

RANK = 6
_ITS_LOOP = {
    "closed": "had been closed",
    "running": "was running in another thread",
    "stopped": "was not running",
}


def explain(run: Judgement) -> Cause | None:
    found = foreign_loop_in(run)
    if not found:
        return None
    stack = found.used
    made = f" that was made at {sites.quoted(found.made)}" if found.made else ""
    text = (
        f"The {found.thing}{made} belongs to one event loop, and was used on another at "
        f"{sites.quoted(stack)}. Its own loop {_ITS_LOOP[found.state]}, and the request failed with "
        f"{with_message(found.error)}."
    )
    return Cause(text=text, stack=stack)
