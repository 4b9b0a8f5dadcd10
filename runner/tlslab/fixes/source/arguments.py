"""Reads, sets and removes the arguments of a call, in the layout that the call has."""

import ast
from collections.abc import Sequence

from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import SourceFile


def keyword(call: ast.Call, name: str) -> ast.keyword | None:
    return next((one for one in call.keywords if one.arg == name), None)


def keywords(call: ast.Call, *wanted: str | None) -> list[ast.keyword]:
    """Return those of the keyword arguments that the call has. None stands for `**options`."""
    return [one for one in call.keywords if one.arg in wanted]


def values(call: ast.Call) -> list[ast.expr]:
    """Return the value of every argument, the positional ones first."""
    return [*call.args, *(one.value for one in call.keywords)]


def has_starred(call: ast.Call) -> bool:
    return any(isinstance(one, ast.Starred) for one in call.args)


def are_written_out(call: ast.Call) -> bool:
    """Check that the call has neither `*arguments` nor `**options`."""
    return not (has_starred(call) or keywords(call, None))


def in_order(source: SourceFile, call: ast.Call) -> list[ast.expr | ast.keyword]:
    return sorted([*call.args, *call.keywords], key=source.start)


def following(call: ast.Call, function: ast.expr) -> list[ast.expr]:
    """Return a function's positional arguments, in `function(a)` and in `spawn(function, a)` alike."""
    parts = [call.func, *call.args]
    return parts[parts.index(function) + 1 :]


def opening(source: SourceFile, call: ast.Call) -> int:
    """Return the offset just inside the call's opening parenthesis."""
    return source.code.index("(", source.end(call.func)) + 1


def has_bare_generator(source: SourceFile, call: ast.Call) -> bool:
    """Check for `f(x for x in xs)`, where the generator shares the call's parentheses."""
    return bool(call.args) and source.start(call.args[0]) < opening(source, call)


def spans(source: SourceFile, call: ast.Call) -> list[tuple[int, int]]:
    """Return where each argument starts and ends, with any parentheses around it."""
    found, start, close = [], opening(source, call), source.end(call) - 1
    for argument in in_order(source, call):
        comma = source.code.find(",", source.end(argument), close)
        end = close if comma < 0 else comma
        text = source.code[start:end]
        found.append((end - len(text.lstrip()), start + len(text.rstrip())))
        start = end + 1
    return found


def texts_of(source: SourceFile, call: ast.Call) -> list[str]:
    return [source.text[start:end] for start, end in spans(source, call)]


def separator(source: SourceFile, call: ast.Call) -> str:
    """Return what follows a comma: a new line if each argument has its own, else a space."""
    given = in_order(source, call)
    if given and all(source.starts_line(argument) for argument in given[1:] or given):
        return "\n" + source.indent(given[-1])
    return " "


def prepend(draft: Draft, call: ast.Call, text: str) -> None:
    source = draft.source
    if has_bare_generator(source, call):
        draft.replace(call.args[0], f"({text}, {source.of(call.args[0])})")
        return
    given = spans(source, call)
    at = given[0][0] if given else opening(source, call)
    hangs = given and source.starts_line(in_order(source, call)[0])
    draft.insert(at, f"{text},{separator(source, call) if hangs else ' '}" if given else text)


def append(draft: Draft, call: ast.Call, text: str) -> None:
    """Add keyword arguments after the others, but before any `**options`, as Python 2 demands."""
    source = draft.source
    if has_bare_generator(source, call):
        draft.replace(call.args[0], f"({source.of(call.args[0])}, {text})")
        return
    given, where, gap = in_order(source, call), spans(source, call), separator(source, call)
    close = source.end(call) - 1
    if not given:
        draft.insert(close, text)
    elif isinstance(given[-1], ast.keyword) and given[-1].arg is None:
        draft.insert(where[-1][0], f"{text},{gap}")
    elif gap != " " and source.line_at(close) > (last := source.line_at(where[-1][1])):
        trailing_comma = "," in source.code[where[-1][1] : close]
        if not trailing_comma:
            draft.insert(where[-1][1], ",")
        draft.insert_lines(last + 1, f"{text}," if trailing_comma else text, gap[1:])
    elif _outgrows_its_line(source, call, len(text) + 2):
        _lay_out(draft, call, [*texts_of(source, call), text])
    else:
        draft.insert(where[-1][1], f",{gap}{text}")


def put(draft: Draft, call: ast.Call, name: str, value: str, instead_of: Sequence[ast.keyword] = ()) -> None:
    """Set a keyword argument, whether or not the call has it."""
    source, present, text = draft.source, keyword(call, name), f"{name}={value}"
    if instead_of:
        draft.replace(instead_of[0], text)
        remove(draft, call, instead_of[1:])
    elif present is None:
        append(draft, call, text)
    elif _outgrows_its_line(source, call, len(value) - len(source.of(present.value))):
        texts = texts_of(source, call)
        texts[in_order(source, call).index(present)] = text
        _lay_out(draft, call, texts)
    else:
        draft.replace(present.value, value)


def remove(draft: Draft, call: ast.Call, unwanted: Sequence[ast.keyword]) -> None:
    source = draft.source
    if kept := [index for index, one in enumerate(in_order(source, call)) if one not in unwanted]:
        draft.remove_items(spans(source, call), kept)
    elif unwanted:
        draft.splice(opening(source, call), source.end(call) - 1, "")


def _lay_out(draft: Draft, call: ast.Call, texts: list[str]) -> None:
    source = draft.source
    draft.splice(opening(source, call), source.end(call) - 1, hanging(source, source.indent(call), texts))


def hanging(source: SourceFile, indent: str, texts: list[str]) -> str:
    """Lay arguments out on lines of their own: all on one if they fit, else one on each."""
    inner = indent + source.indent_step
    if len(inner + ", ".join(texts)) <= source.width:
        return f"\n{inner}{', '.join(texts)}\n{indent}"
    comma = "" if any(text.startswith("*") for text in texts) else ","  # which Python 2 forbids there
    return f"\n{inner}" + f",\n{inner}".join(texts) + f"{comma}\n{indent}"


def _outgrows_its_line(source: SourceFile, call: ast.Call, added: int) -> bool:
    is_one_line = len(source.lines(call)) == 1 and call.lineno == source.statement(call).lineno
    is_too_long = added > 0 and len(source.line(call.lineno)) + added > source.width
    return is_one_line and is_too_long and not source.in_formatted_string(call)


def with_another(call: str, argument: str) -> str:
    """Return the text of a call, with one more keyword argument."""
    head = call[:-1].rstrip()
    if head.endswith("("):
        return f"{head}{argument})"
    if call[:-1].rstrip(" \t").endswith("\n") and head.endswith(","):
        last = head.rpartition("\n")[2]
        return f"{head}\n{last.removesuffix(last.lstrip())}{argument},\n)"
    return f"{head.removesuffix(',')}, {argument})"
