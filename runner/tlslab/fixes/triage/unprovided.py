"""Recognises an error for want of something that the run was not given, and says how to give it."""

import os
import re
import sys

from tlslab.analysis.error_identity import error_type, mentions_a_refused_connection
from tlslab.analysis.judgement import Judgement
from tlslab.fixes.candidate import FaultContext
from tlslab.fixes.triage import stand_ins
from tlslab.fixes.triage.own_errors import has_unanswered_requests
from tlslab.fixes.triage.stacks import below_own, is_in_a_package
from tlslab.fixes.versions import add_or_remove
from tlslab.results.model import own_frame

_NO_SERVICE = re.compile(
    r"(could not|can't|cannot) connect to (\w+ )?server|connection to server .*failed", re.I
)
_NO_HOST = re.compile(r"Name or service not known|failure in name resolution|Network is unreachable")
_NO_FILE = re.compile(r"No such file or directory|unable to open database file|invalid path: ")
_PATH = re.compile(r"(?:directory|path): u?'?([^'\n]+)")
_NO_VARIABLE = re.compile(r"\benv(ironment)?[ _]var(iable)?s?\b", re.IGNORECASE)
_UNSET = re.compile(r"\b(must|not set|unset|missing|required|not found|not defined|set the)\b", re.IGNORECASE)
_NO_CREDENTIAL = re.compile(
    r"\b(no|missing|default|partial) ?credentials?(error)?\b|credentials? (were |was )?not (found|provided)",
    re.I,
)
_NO_DISPLAY = re.compile(r"\$DISPLAY|(open|connect to) (X server|display)|DisplayNameError")
_NO_MODULE = re.compile(r"No module named '?(\w+)'?(?![\w.])")
_OF_PACKAGES = re.compile(r"^(Import|ModuleNotFound|Attribute|Type|Recursion)Error\b", re.MULTILINE)


def reason(context: FaultContext) -> str:
    result = context.result
    if module := missing_module(result):
        return _of_module(context, module)
    if _OF_PACKAGES.search(f"{result.error}\n{result.output}"):  # a child or a helper may have died of it
        return ""
    return _of_network(result) or _of_file(context) or _of_setting(result) or stand_ins.reason(context)


def missing_module(result: Judgement) -> str:
    """Return the top-level module that the error says is not there, or ""."""
    found = _NO_MODULE.search(result.error or "")
    return found[1] if found else ""


def _of_module(context: FaultContext, module: str) -> str:
    """Explain the user's own import. A package's import may be gone from another of its releases."""
    stack = context.result.error_stack
    line = own_frame(stack)
    # Python 2 names only the part of a dotted name that it lacks.
    if not line or below_own(stack) or not re.search(rf"(^from|^import|,) +{module}\b", line.code):
        return ""
    if module in sys.stdlib_module_names or add_or_remove.may_bring(context, module):
        return ""
    return (
        f"{line} imports `{module}`, which is not installed, and the lab never guesses a package from an "
        "import. Add its package to the requirements or, if the module is yours, bring it with --with."
    )


def _of_network(result: Judgement) -> str:
    error = result.error or ""
    if has_unanswered_requests(result) and result.settings.network != "lab":  # it was the lab's own server
        return ""
    if mentions_a_refused_connection(error) or _NO_SERVICE.search(error):
        return (
            f"{_at(result)} could not connect to a database or another service, which the lab does not "
            "provide. To use a real one, pass --network host, with --allow-side-effects."
        )
    if _NO_HOST.search(error) and not result.settings.network:
        return (
            f"{_at(result)} could not reach a host other than the lab's server. With --network lab, every "
            "host name leads to that server, and --routes gives its answers."
        )
    return ""


def _of_file(context: FaultContext) -> str:
    result, error = context.result, context.result.error or ""
    if not _NO_FILE.search(error):
        return ""
    path = _PATH.search(error)
    name = os.path.basename(path[1]).encode() if path else b""
    is_named_by_user = bool(name) and any(name in source for source in context.sources.values())
    if not result.error_stack or (is_in_a_package(result.error_stack) and not is_named_by_user):
        return ""  # a package may have lost a file of its own
    if any(frame.function == "_execute_child" for frame in result.error_stack):
        return f"{_at(result)} starts a program that the run does not have. `tlslab doctor` runs with yours."
    return f"{_at(result)} needs a file that the run does not have. Bring it with --with."


def _of_setting(result: Judgement) -> str:
    error, stack = result.error or "", result.error_stack
    if _NO_DISPLAY.search(error):
        return f"{_at(result)} needs a display, which the lab does not provide."
    reads_environ = any(re.search(r"\benviron\[", frame.code) for frame in stack[-2:-1])
    is_in_os = reads_environ and stack[-1].owner == "stdlib" and error_type(error) == "KeyError"
    if is_in_os or (_NO_VARIABLE.search(error) and _UNSET.search(error)):
        return f"{_at(result)} needs an environment variable that the run does not have. Give it with --env."
    if _NO_CREDENTIAL.search(error):
        return f"{_at(result)} found no credentials, and the lab has none. Give made-up ones with --env."
    return ""


def _at(result: Judgement) -> str:
    line = own_frame(result.error_stack)
    return f"The code at {line}" if line else "The program"
