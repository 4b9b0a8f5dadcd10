"""Rewrites an expression so that a thread evaluates it, in the way of each scheduler."""

import ast
import os
from dataclasses import dataclass

from tlslab.fixes.source import arguments, definitions, imports, names
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import SourceFile, Unsuitable

# How many threads each scheduler's own pool has. The lab's runs are on this machine.
DEFAULT_THREADS = {"gevent": 10, "eventlet": 20, "trio": 40, "asyncio": min(32, (os.cpu_count() or 1) + 4)}


@dataclass(frozen=True)
class ThreadCall:
    """How a function and its arguments are handed to a thread."""

    function: str
    prefix: str = ""  # await or yield
    leading: tuple[str, ...] = ()
    trailing: tuple[str, ...] = ()
    suffix: str = ""
    keywords: bool = True  # whether it passes keyword arguments on


def thread_call(
    draft: Draft, node: ast.AST, scheduler: str, python: tuple[int, ...], threads: int | None = None
) -> ThreadCall:
    """With `threads`, the runner has a pool of that size, since each scheduler's own has few."""
    source = draft.source
    before = definitions.anchor(source, node)

    def refer(module: str, member: str, bare: bool = False) -> str:
        return imports.refer(draft, module, member, before if threads else node, bare)

    if scheduler == "eventlet":
        setting = f"{refer('eventlet.tpool', 'set_num_threads')}({threads})" if threads else ""
        if setting and setting not in draft.defined:
            draft.defined[setting] = ""
            definitions.define(draft, before, setting)
        return ThreadCall(refer("eventlet.tpool", "execute"))
    if scheduler == "gevent":
        if threads:
            value = f"{refer('gevent.threadpool', 'ThreadPool', bare=True)}({threads})"
            return ThreadCall(
                definitions.constant(draft, before, value, "threadpool") + ".spawn", suffix=".get()"
            )
        return ThreadCall(refer("gevent", "get_hub") + "().threadpool.spawn", suffix=".get()")
    if scheduler == "trio":
        limiter: tuple[str, ...] = ()
        if threads:
            value = f"{refer('trio', 'CapacityLimiter')}({threads})"
            limiter = (f"limiter={definitions.constant(draft, before, value, 'THREADS')}",)
        return ThreadCall(refer("trio", "to_thread.run_sync"), "await ", trailing=limiter, keywords=False)
    pool = executor(draft, before, threads) if threads else "None"
    if scheduler == "gen.coroutine":
        return ThreadCall(f"{pool}.submit", "yield ")
    prefix = "yield from " if scheduler == "asyncio.coroutine" else "await "
    if python >= (3, 9) and not threads and prefix == "await ":
        return ThreadCall(refer("asyncio", "to_thread"), prefix)
    getter = refer("asyncio", "get_running_loop" if python >= (3, 7) else "get_event_loop")
    return ThreadCall(
        f"{_loop(draft, node, getter)}.run_in_executor", prefix, leading=(pool,), keywords=False
    )


def executor(draft: Draft, before: ast.stmt, threads: int) -> str:
    pool = imports.refer(draft, "concurrent.futures", "ThreadPoolExecutor", before, bare=True)
    return definitions.constant(draft, before, f"{pool}(max_workers={threads})", "executor", "thread_pool")


def _loop(draft: Draft, node: ast.AST, getter: str) -> str:
    """A variable for the running loop, set once in the function, or else the call that gets it."""
    source = draft.source
    function = source.function(node)
    if function is None or not source.starts_line(statement := source.child_holding(function, node)):
        return f"{getter}()"
    mentions = [n for n in ast.walk(function) if "loop" in (names.bound_name(n), getattr(n, "id", None))]
    if mentions:
        value = names.assigned(source, min(mentions, key=source.start))
        ready = isinstance(value, ast.Call) and names.last_name(value.func).endswith(
            ("running_loop", "event_loop")
        )
        first = source.statement(min(mentions, key=source.start))
        return (
            "loop" if ready and first in function.body and first.lineno < statement.lineno else f"{getter}()"
        )
    if (key := f"loop of {source.place(function)}") not in draft.defined:
        draft.defined[key] = "loop"
        draft.insert_before(statement, f"loop = {getter}()")
    return "loop"


def run_in_thread(draft: Draft, node: ast.expr, how: ThreadCall, whole: bool) -> None:
    """Rewrites the node. A call's arguments are still evaluated in place, unless it must go `whole`."""
    source = draft.source
    direct = (
        isinstance(node, ast.Call)
        and not whole
        and not arguments.has_bare_generator(source, node)
        and len(source.lines(node.func)) == 1
        and source.start(node) == source.start(node.func)
        and not any(keyword.arg in ("func", "meth", "fn") for keyword in node.keywords)
    )
    if direct and isinstance(node, ast.Call):
        texts = [source.of(node.func), *(source.text[a:b] for a, b in arguments.spans(source, node))]
        wrapped = bool(node.keywords) and not how.keywords
        partial = imports.refer(draft, "functools", "partial", node, bare=True) if wrapped else ""
        if len(source.lines(node)) > 1 and _keeps_its_lines(source, node, texts, wrapped):
            _in_place(draft, node, how, partial)
            return
        texts = [f"{partial}({', '.join(texts)})"] if wrapped else texts
    else:
        _check_lambda(source, node)
        texts = [f"lambda: {source.of(node)}"]
    replace(draft, node, how, [*how.leading, *texts, *how.trailing])


def _keeps_its_lines(source: SourceFile, call: ast.Call, texts: list[str], wrapped: bool) -> bool:
    """True if laying the call out anew would lose a comment, or would gain nothing."""
    given = arguments.in_order(source, call)
    has_comments = source.of(call).count("#") > "".join(texts).count("#")
    hangs = bool(given) and source.starts_line(given[0])
    return has_comments or (hangs and not wrapped) or any("\n" in text for text in texts)


def replace_to_thread(draft: Draft, call: ast.Call, how: ThreadCall) -> None:
    """Rewrites a call of `to_thread`, which has the function among its arguments already."""
    source = draft.source
    texts = [source.text[start:end] for start, end in arguments.spans(source, call)]
    if call.keywords:
        texts = [f"{imports.refer(draft, 'functools', 'partial', call, bare=True)}({', '.join(texts)})"]
    draft.replace(call, f"{how.function}({', '.join([*how.leading, *texts])})")


def _in_place(draft: Draft, call: ast.Call, how: ThreadCall, partial: str) -> None:
    """Keeps a call's own lines and comments, and moves its function in among the arguments."""
    source = draft.source
    bracket = _needs_brackets(source, call, how)
    head = "(" * bracket + f"{how.prefix}{how.function}(" + "".join(f"{text}, " for text in how.leading)
    head += f"{partial}(" if partial else ""
    inside = arguments.opening(source, call)
    draft.splice(source.start(call), inside, head)
    given = arguments.in_order(source, call)
    if given and not source.starts_line(given[0]):  # later lines that were aligned with the first stay so
        column = inside - source.line_start(source.line_at(inside))
        aligned = [line for line in source.lines(call)[1:] if source.line(line).startswith(" " * column)]
        draft.reindent(aligned, " " * column, " " * (column + len(head) - (inside - source.start(call))))
    arguments.prepend(draft, call, source.of(call.func))
    trailing = "".join(f", {text}" for text in how.trailing)
    if trailing and not partial:
        arguments.append(draft, call, trailing[2:])
    tail = (f"{trailing})" if partial else "") + how.suffix + ")" * bracket
    draft.splice(source.end(call), source.end(call), tail)


def replace(draft: Draft, node: ast.expr, how: ThreadCall, texts: list[str]) -> None:
    source = draft.source
    bracket = _needs_brackets(source, node, how)
    head, flat = f"{how.prefix}{how.function}(", ", ".join(texts)
    statement = source.statement(node)
    lines = source.lines(node)
    around = sum(len(source.line(line)) for line in {lines[0], lines[-1]})
    around -= sum(
        len(part) for part in {*source.of(node).splitlines()[:1], *source.of(node).splitlines()[-1:]}
    )
    fits = around + len(head + flat + how.suffix) + 1 + 2 * bracket <= source.width
    if fits or "\n" in flat or source.in_formatted_string(node):
        draft.replace(node, "(" * bracket + f"{head}{flat}){how.suffix}" + ")" * bracket)
        return
    indent = source.indent(node)
    if _leads(source, statement, node):
        function = source.function(node) or source.tree
        used = {getattr(n, "id", names.bound_name(n)) for n in ast.walk(function)}
        http = any(word in source.of(node) for word in (".get(", ".post(", "request", "urlopen("))
        name = "response" if http else "result"
        name = draft.fresh(name) if name in used or function is source.tree else name
        fits = len(f"{indent}{name} = {head}{flat}){how.suffix}") <= source.width
        inside = flat if fits else arguments.hanging(source, indent, texts)
        at = source.start(statement)
        draft.splice(at, at, f"{name} = {head}{inside}){how.suffix}\n{indent}")
        draft.replace(node, name)
    else:
        inside = arguments.hanging(source, indent, texts)
        draft.replace(node, "(" * bracket + f"{head}{inside}){how.suffix}" + ")" * bracket)


def _leads(source: SourceFile, statement: ast.stmt, node: ast.expr) -> bool:
    """True if the statement's value starts with the node and goes on, so that a variable can take it."""
    value = (
        getattr(statement, "value", None)
        if isinstance(statement, ast.Return | ast.Assign | ast.Expr)
        else None
    )
    chain = [outer for outer in source.ancestors(node) if isinstance(outer, ast.expr)]
    return (
        bool(chain)
        and chain[-1] is value
        and source.starts_line(statement)
        and all(isinstance(outer, ast.Attribute | ast.Call | ast.Subscript) for outer in chain)
        and source.start(chain[-1]) == source.start(node)
    )


def _needs_brackets(source: SourceFile, node: ast.expr, how: ThreadCall) -> bool:
    parent = source.parent(node)
    if how.prefix.startswith("yield"):
        return not (isinstance(parent, ast.Assign | ast.Expr) and parent.value is node)
    heads = isinstance(parent, ast.Attribute | ast.Subscript | ast.Await) and parent.value is node
    return bool(how.prefix) and (heads or (isinstance(parent, ast.Call) and parent.func is node))


def _check_lambda(source: SourceFile, node: ast.expr) -> None:
    for inner in ast.walk(node):
        bare_super = isinstance(inner, ast.Call) and names.last_name(inner.func) == "super" and not inner.args
        if bare_super or isinstance(inner, ast.Await | ast.Yield | ast.YieldFrom | ast.NamedExpr):
            raise Unsuitable(
                f"`{source.of(inner)}` at {source.place(inner)} would not work in another thread"
            )
