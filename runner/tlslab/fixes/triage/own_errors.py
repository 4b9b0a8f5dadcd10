"""Recognises an exception that the user's own code raised, with no library's failure behind it."""

import ast
import builtins
import re
import sys
from collections.abc import Sequence

from tlslab.analysis import findings
from tlslab.analysis.error_identity import error_type
from tlslab.analysis.findings.http_status import HttpStatus
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.proxies import greeted_in_tls
from tlslab.analysis.typed_finding import CostFinding, OverlapFinding
from tlslab.fixes.candidate import FaultContext
from tlslab.fixes.edits import proxy_urls
from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase
from tlslab.fixes.source.source_file import Function
from tlslab.fixes.triage.stacks import below_own, is_in_a_package, only_schedules
from tlslab.results.model import Frame, own_frame

_OF_DATA = (LookupError, ValueError, ArithmeticError, NameError, AssertionError, StopIteration, RuntimeError)
_OF_THE_NETWORK = re.compile(r"(ssl|socket|select|http|urllib|asyncio|importlib)")
_OF_OPERANDS = re.compile(
    r"unsupported operand|can only concatenate|not supported between|indices must be|unhashable type"
    r"|not JSON serializable|string formatting|argument must be a string"
)
_SUBJECT = re.compile(r"Error: (?:'(\w+)' object |object of type '(\w+)'|(?:[\w<>]+\.)*(\w+)\(\) )")
_LIBRARYS_TRACEBACK = re.compile(
    r'-packages/[^"]*", line \d+.*\n(?: .*\n)*[\w.]+(?::.*)?\n[\s\S]*^Traceback ', re.M
)
_ROUTES = " If it expects an answer that the lab's server does not give, supply that with --routes."


def reason(context: FaultContext) -> str:
    result, project = context.result, Codebase(context.sources)
    if urls := proxy_urls.of_proxies(project, greeted_in_tls(result)):
        place = urls[0].source.place(urls[0].node)
        return f"The proxy's URL is in your own code, at {place}, so no package is suspected."
    line = own_frame(result.error_stack)
    if not line or not _is_own(result, project) or _may_follow_another(result, project):
        return ""
    name = error_type(result.error).rpartition(".")[2]
    hint = _ROUTES if result.server.unrouted or result.server.errors else ""
    return f"The {name} comes from your own code, at {line}, so no package is suspected.{hint}"


def is_deliberate(stack: Sequence[Frame]) -> bool:
    """Check that the stack ends at a `raise` or an `assert` of the user's."""
    line = own_frame(stack)
    return bool(line and not below_own(stack) and re.search(r"(^|: *)(raise|assert)\b", line.code))


def has_unanswered_requests(result: Judgement) -> bool:
    return (result.attempts or 0) > result.server.answered


def _is_own(result: Judgement, project: Codebase) -> bool:
    name, below = error_type(result.error), below_own(result.error_stack)
    if is_deliberate(result.error_stack):
        return name not in ("ImportError", "ModuleNotFoundError")
    if name in ("TypeError", "AttributeError"):
        is_own = not below and _is_about_own_values(result.error or "", project)
        return is_own and not _is_of_a_packages_result(result, project)
    if below and below[0].function == "__getitem__":  # as of a header that the answer lacks
        return name in ("KeyError", "IndexError")
    if any(frame.owner == "package" or _OF_THE_NETWORK.match(frame.file) for frame in below):
        return False
    if below and all(map(only_schedules, below)):  # it only hands on the error of another thread or process
        return False
    kind = getattr(builtins, name, None)
    return issubclass(kind, _OF_DATA) if isinstance(kind, type) else bool(below)


def _is_about_own_values(error: str, project: Codebase) -> bool:
    """Check that the error is about a built-in type, or a function or plain class of the user's."""
    if _OF_OPERANDS.search(error):
        return True
    found = _SUBJECT.search(error)
    if not found:
        return False
    if function := found[3]:
        defined = (node for _, node in project.find(ast.stmt) if isinstance(node, Function))
        is_a_method = f".{function}()" in error or function.startswith("__")
        calls = (call.func for _, call in project.calls())
        is_also_a_method = any(isinstance(one, ast.Attribute) and one.attr == function for one in calls)
        return any(node.name == function for node in defined) and not (is_a_method or is_also_a_method)
    kind = found[1] or found[2]
    plain = {node.name for _, node in project.find(ast.ClassDef) if not node.bases}
    return kind in (*plain, "NoneType") or isinstance(getattr(builtins, kind, None), type)


def _is_of_a_packages_result(result: Judgement, project: Codebase) -> bool:
    """Check that what lacks an attribute came straight from a package, which may have changed its type."""
    lacked = re.search(r"has no attribute '(\w+)'", result.error or "")
    for position in project.positions(result.error_stack[-1:]) if lacked else ():
        source, statement = position.source, position.statement
        reads = (one for one in source.find(ast.Attribute, statement) if lacked and one.attr == lacked[1])
        for file, call in (site for read in reads for site in project.origins(source, read.value)):
            package = names.package(names.qualified(file, call.func))
            if package and package not in sys.stdlib_module_names and not project.module(package, file):
                return True
    return False


def _may_follow_another(result: Judgement, project: Codebase) -> bool:
    """Check for signs that something failed in a library first, of which this error only tells."""
    harmless = CostFinding | OverlapFinding | HttpStatus
    if any(not (one.remark or isinstance(one, harmless)) for one in findings.typed(result.findings)):
        return True
    if any(is_in_a_package(one.stack) for one in result.earlier_exceptions):
        return True
    if _LIBRARYS_TRACEBACK.search(result.output):
        return True
    if result.server.connections and not result.server.requests:
        return True
    # Requests that were under way when the error ended the script are unanswered too.
    if has_unanswered_requests(result) and not result.server.answered:
        return True
    for position in project.positions(result.error_stack)[:1]:
        outer = position.source.ancestors(position.statement) if position.statement else ()
        return any(isinstance(node, ast.ExceptHandler) for node in outer)
    return False
