"""Rewrites an expression so that a thread evaluates it, in the way of each scheduler."""

import ast
import dataclasses
import os
import re
from functools import partial

from tlslab.fixes.source import arguments, definitions, imports, names
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import SourceFile, Unsuitable, Wait

# How many threads each scheduler's own pool has. The lab's runs are on this machine.
DEFAULT_THREADS = {"gevent": 10, "eventlet": 20, "trio": 40, "asyncio": min(32, (os.cpu_count() or 1) + 4)}
_LOOP_GETTERS = ("asyncio.get_running_loop", "asyncio.get_event_loop")
AWAITS = {
    "asyncio": "await ",
    "trio": "await ",
    "gen.coroutine": "yield ",
    "asyncio.coroutine": "yield from ",
}


@dataclasses.dataclass(frozen=True)
class ThreadCall:
    """How a function and its arguments are handed to a thread."""

    function: str
    prefix: str = ""  # await or yield
    leading: tuple[str, ...] = ()
    trailing: tuple[str, ...] = ()
    suffix: str = ""
    keywords: bool = True  # whether it passes keyword arguments on

    def text(self, inside: str) -> str:
        return f"{self.prefix}{self.function}({inside}){self.suffix}"


def thread_call(
    draft: Draft, node: ast.AST, scheduler: str, python: tuple[int, ...], threads: int | None = None
) -> ThreadCall:
    """Return the scheduler's way, in the caller's context. With `threads` it gets a pool of that size."""
    how = bare_thread_call(draft, node, scheduler, python, threads)
    if (
        python < (3, 7)
        or (scheduler == "asyncio" and python >= (3, 9) and not threads)
        or scheduler == "trio"
    ):
        return how
    copy = imports.refer(draft, "contextvars", "copy_context", node, bare=True)
    return dataclasses.replace(how, leading=(*how.leading, f"{copy}().run"))


def bare_thread_call(
    draft: Draft, node: ast.AST, scheduler: str, python: tuple[int, ...], threads: int | None = None
) -> ThreadCall:
    """Return the scheduler's way, which copies the context only if the scheduler itself does."""
    before = definitions.anchor(draft.source, node)
    refer = partial(imports.refer, draft, at=before if threads else node)
    match scheduler:
        case "eventlet":
            setting = f"{refer('eventlet.tpool', 'set_num_threads')}({threads})" if threads else ""
            if setting and setting not in draft.defined:
                draft.defined[setting] = ""
                definitions.define(draft, before, setting)
            return ThreadCall(refer("eventlet.tpool", "execute"))
        case "gevent" if threads:
            value = f"{refer('gevent.threadpool', 'ThreadPool', bare=True)}({threads})"
            pool = definitions.constant(draft, before, value, "threadpool")
            return ThreadCall(f"{pool}.spawn", suffix=".get()")
        case "gevent":
            return ThreadCall(refer("gevent", "get_hub") + "().threadpool.spawn", suffix=".get()")
        case "trio":
            limiter: tuple[str, ...] = ()
            if threads:
                value = f"{refer('trio', 'CapacityLimiter')}({threads})"
                limiter = (f"limiter={definitions.constant(draft, before, value, 'THREADS')}",)
            return ThreadCall(refer("trio", "to_thread.run_sync"), "await ", trailing=limiter, keywords=False)
        case "asyncio" if python >= (3, 9) and not threads:
            return ThreadCall(refer("asyncio", "to_thread"), "await ")
    pool = executor(draft, before, threads) if threads else "None"
    if scheduler == "gen.coroutine":
        return ThreadCall(f"{pool}.submit", "yield ")
    loop = _loop(draft, node, refer("asyncio", loop_getter(python)))
    return ThreadCall(f"{loop}.run_in_executor", AWAITS[scheduler], leading=(pool,), keywords=False)


def loop_getter(python: tuple[int, ...]) -> str:
    return "get_running_loop" if python >= (3, 7) else "get_event_loop"


def new_executor(draft: Draft, at: ast.AST, threads: int) -> str:
    pool = imports.refer(draft, "concurrent.futures", "ThreadPoolExecutor", at, bare=True)
    return f"{pool}(max_workers={threads})"


def executor(draft: Draft, before: ast.stmt, threads: int) -> str:
    """Return the name of the module's executor with so many threads."""
    return definitions.constant(
        draft, before, new_executor(draft, before, threads), "executor", "thread_pool"
    )


def _loop(draft: Draft, node: ast.AST, getter: str) -> str:
    """Return a variable for the running loop, set once in the function, or else the call that gets it."""
    source = draft.source
    function = source.function(node)
    if function is None or not source.starts_line(statement := source.child_holding(function, node)):
        return f"{getter}()"
    mentions = [n for n in ast.walk(function) if "loop" in (names.bound_name(n), getattr(n, "id", None))]
    if mentions:
        first = min(mentions, key=source.start)
        value, setter = names.assigned(source, first), source.statement(first)
        maker = names.qualified(source, value.func) if isinstance(value, ast.Call) else ""
        is_set = setter in function.body and setter.lineno < statement.lineno
        return (
            "loop"
            if is_set and maker in _LOOP_GETTERS and len(names.bindings(source, "loop", first)) == 1
            else f"{getter}()"
        )
    if (key := f"loop of {source.place(function)}") not in draft.defined:
        draft.defined[key] = "loop"
        draft.insert_before(statement, f"loop = {getter}()")
    return "loop"


def run_in_thread(draft: Draft, node: ast.expr, how: ThreadCall, whole: bool) -> None:
    """Rewrite the node. A call's arguments are still evaluated in place, unless it must go `whole`."""
    source = draft.source
    if isinstance(node, ast.Call) and not whole and _can_be_split(source, node):
        texts = [source.of(node.func), *arguments.texts_of(source, node)]
        binder = _partial(draft, node) if node.keywords and not how.keywords else ""
        if len(source.lines(node)) > 1 and _keeps_its_lines(source, node, texts, bool(binder)):
            _in_place(draft, node, how, binder)
            return
        texts = [f"{binder}({', '.join(texts)})"] if binder else texts
    else:
        _check_lambda(source, node)
        texts = [f"lambda: {source.of(node)}"]
    replace(draft, node, how, [*how.leading, *texts, *how.trailing])


def _can_be_split(source: SourceFile, call: ast.Call) -> bool:
    """Check that the function and its arguments can be passed on separately."""
    is_plain = len(source.lines(call.func)) == 1 and source.start(call) == source.start(call.func)
    clashes = arguments.keywords(call, "func", "meth", "fn")
    return is_plain and not clashes and not arguments.has_bare_generator(source, call)


def _partial(draft: Draft, at: ast.AST) -> str:
    return imports.refer(draft, "functools", "partial", at, bare=True)


def _keeps_its_lines(source: SourceFile, call: ast.Call, texts: list[str], wrapped: bool) -> bool:
    """Check that laying the call out anew would lose a comment, or would gain nothing."""
    given = arguments.in_order(source, call)
    has_comments = source.of(call).count("#") > "".join(texts).count("#")
    hangs = bool(given) and source.starts_line(given[0])
    return has_comments or (hangs and not wrapped) or any("\n" in text for text in texts)


def _in_place(draft: Draft, call: ast.Call, how: ThreadCall, binder: str) -> None:
    """Keep a call's own lines and comments, and move its function in among the arguments."""
    source = draft.source
    left, right = _brackets(source, call, how)
    head = f"{left}{how.prefix}{how.function}(" + "".join(f"{text}, " for text in how.leading)
    head += f"{binder}(" if binder else ""
    inside = arguments.opening(source, call)
    draft.splice(source.start(call), inside, head)
    given = arguments.in_order(source, call)
    if given and not source.starts_line(given[0]):  # later lines that were aligned with the first stay so
        column = inside - source.line_start(source.line_at(inside))
        shift = len(head) - (inside - source.start(call))
        draft.reindent(source.lines(call)[1:], " " * column, " " * (column + shift))
    arguments.prepend(draft, call, source.of(call.func))
    trailing = "".join(f", {text}" for text in how.trailing)
    if trailing and not binder:
        arguments.append(draft, call, trailing[2:])
    draft.insert(source.end(call), (f"{trailing})" if binder else "") + how.suffix + right)


def replace(draft: Draft, node: ast.expr, how: ThreadCall, texts: list[str]) -> None:
    """Replace the node by the call with these arguments, on more lines if it would not fit on one."""
    source, flat = draft.source, ", ".join(texts)
    left, right = _brackets(source, node, how)
    statement, indent = source.statement(node), source.indent(node)
    fits = _width_around(source, node) + len(left + how.text(flat) + right) <= source.width
    if fits or "\n" in flat or source.in_formatted_string(node):
        draft.replace(node, left + how.text(flat) + right)
    elif _leads(source, statement, node):
        name = _result_name(draft, node)
        fits = len(f"{indent}{name} = {how.text(flat)}") <= source.width
        inside = flat if fits else arguments.hanging(source, indent, texts)
        draft.insert(source.start(statement), f"{name} = {how.text(inside)}\n{indent}")
        draft.replace(node, name)
    else:
        draft.replace(node, left + how.text(arguments.hanging(source, indent, texts)) + right)


def _width_around(source: SourceFile, node: ast.expr) -> int:
    lines, own = source.lines(node), source.of(node).splitlines()
    return sum(len(source.line(line)) for line in {lines[0], lines[-1]}) - sum(map(len, {own[0], own[-1]}))


def _result_name(draft: Draft, node: ast.expr) -> str:
    function, text = draft.source.function(node), draft.source.of(node)
    name = "response" if re.search(r"\.get\(|\.post\(|request|urlopen\(", text) else "result"
    is_free = function and name not in {getattr(n, "id", names.bound_name(n)) for n in ast.walk(function)}
    return name if is_free else draft.fresh(name)


def _leads(source: SourceFile, statement: ast.stmt, node: ast.expr) -> bool:
    """Check that the statement's value starts with the node and goes on, so that a variable can take it."""
    chain = [outer for outer in source.ancestors(node) if isinstance(outer, ast.expr)]
    return (
        isinstance(statement, ast.Return | ast.Assign | ast.Expr)
        and chain[-1:] == [statement.value]
        and source.starts_line(statement)
        and all(isinstance(outer, ast.Attribute | ast.Call | ast.Subscript) for outer in chain)
        and source.start(chain[-1]) == source.start(node)
    )


def _brackets(source: SourceFile, node: ast.expr, how: ThreadCall) -> tuple[str, str]:
    """Return the parentheses that an `await` or a `yield` needs in the node's place, if it needs any."""
    parent = source.parent(node)
    is_value = getattr(parent, "value", None) is node
    if how.prefix.startswith("yield"):
        is_needed = not (is_value and isinstance(parent, ast.Assign | ast.Expr))
    else:
        is_operand = is_value and isinstance(parent, ast.Attribute | ast.Subscript | ast.Await)
        is_needed = bool(how.prefix) and (is_operand or getattr(parent, "func", None) is node)
    return ("(", ")") if is_needed else ("", "")


def _check_lambda(source: SourceFile, node: ast.expr) -> None:
    for inner in ast.walk(node):
        bare_super = isinstance(inner, ast.Call) and names.last_name(inner.func) == "super" and not inner.args
        if bare_super or isinstance(inner, Wait | ast.NamedExpr):
            raise Unsuitable(f"{source.cite(inner)} would not work in another thread")
