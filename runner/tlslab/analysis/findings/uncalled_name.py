"""A host whose name the program looked up, and to which it then sent no request."""

import re

from pydantic import Field

from tlslab.analysis import sites
from tlslab.analysis.databases import Dial, LookUp
from tlslab.analysis.error_identity import error_type, mentions_a_refused_connection
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.obstacle import Obstacle
from tlslab.analysis.traffic import failed_handshakes
from tlslab.analysis.typed_finding import Evidence, TypedFinding
from tlslab.results.model import Verdict, own_frame

_MOST_NAMED = 3
_OF_A_GUARD = re.compile(r"private|internal|ssrf|non.?public|not.{0,9}(public|global)|\b198\.1[89]\.", re.I)
_OF_A_MISTAKE = re.compile(r"(Import|ModuleNotFound|Attribute|Type|Key|Name|Recursion|SSL\w*)Error$")


class UncalledName(Obstacle):
    KIND = "uncalled-name"
    RANK = 6
    WHAT = "The address of the lab's server"

    names: list[str] = Field([])

    def replaces(self, other: TypedFinding) -> bool:
        return other.kind == "refused-load"

    @classmethod
    def find(cls, evidence: Evidence) -> list["UncalledName"]:
        run, looks = evidence.result, evidence.seen.of(LookUp)
        names = [name for name in run.server.uncalled if not _is_of_the_start(name, looks, run)]
        if not names or failed_handshakes(run.server):
            return []
        dial = next((one for one in evidence.seen.of(Dial) if one.is_heard is None), None)
        if not (_has_stopped_there(run) or (dial and mentions_a_refused_connection(run.error))):
            return []
        stacks = [*(look.stack for look in reversed(looks) if look.name in names), run.error_stack]
        stack = next(filter(own_frame, stacks), [])
        who = sites.quoted(stack) if stack else "The program"
        why, advice = _of_a_port(dial.port) if dial else _of_a_guard()
        text = f"{who} looked up {', '.join(names[:_MOST_NAMED])}, and sent no request there. {why}"
        return [cls(text=text, stack=stack, names=names, advice=advice)]


def _is_of_the_start(name: str, looks: list[LookUp], run: Judgement) -> bool:
    """Check for a name that a service, which then took its load, looked up only as it started."""
    own = [look.is_early for look in looks if look.name == name]
    return bool(own and all(own) and run.load and run.load.listened)


def _has_stopped_there(run: Judgement) -> bool:
    """Check that the run has no request to show, or an error that can be a refusal of the address."""
    if run.verdict == Verdict.INCONCLUSIVE:
        return not (run.server.requests or run.server.connections)
    if run.verdict != Verdict.ERROR or _OF_A_MISTAKE.search(error_type(run.error)):
        return False
    if any(_OF_A_GUARD.search(text or "") for text in (run.error, *(x.text for x in run.earlier_exceptions))):
        return True
    is_raised = all(frame.code.startswith(("raise", "assert")) for frame in run.error_stack[-1:])
    return is_raised and not (run.server.requests or run.server.connections)


def _of_a_guard() -> tuple[str, str]:
    return (
        "In the lab every name has a private address, in 198.18.0.0/15, which a guard against SSRF refuses. "
        "Allow that range by the program's own setting, with --env, or call the real hosts with "
        "--network host.",
        "let the program call private addresses, as by a setting in --env, and run this again",
    )


def _of_a_port(port: int) -> tuple[str, str]:
    return (
        f"It went to port {port}, where the lab's server does not listen. If that is HTTP, give --routes an "
        f'entry with host = "*:{port}". A server of another kind can come from --compose FILE:SERVICE.',
        f"run this again with port {port} in --routes, or with --compose FILE:SERVICE",
    )
