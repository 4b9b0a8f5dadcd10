"""Reads the source around a running line, and looks up the objects that it names."""

import re

from tlslab_probe import frames, lookups
from tlslab_probe.events import text
from tlslab_probe.type_names import Any, Iterator  # noqa: F401
from tlslab_probe.watch import pools

_WITH = re.compile(r"(?:async )?with\b(.*)")
_ACQUIRE_OR_RELEASE = re.compile(r"(?:await |yield (?:from )?)?([\w.]+)\.(acquire|release)\(\)")


def running(frame, line):
    # type: (Any, int) -> str
    """Return a line's code without its strings and its comment."""
    code = frames.source_line(frame.f_code.co_filename, line)
    return re.sub(r"\"[^\"]*\"|'[^']*'|#.*", "", code)


def named(frame, code):
    # type: (Any, str) -> Iterator[tuple[str, Any]]
    """Yield each name in the code with its object. For `a.b.c` those are `a.b.c` and `a.b`."""
    for dotted in pools.NAME.findall(code):
        for name in filter(None, (dotted, dotted.rpartition(".")[0])):
            thing = lookups.value_of(frame, name)
            if thing is not None:
                yield name, thing


def _led_here(frame, line):
    # type: (Any, int) -> Iterator[tuple[int, str, bool]]
    """Yield the earlier lines of the blocks around a line, the nearest first, and whether each opens one.

    Of the blocks that have ended, only a release is yielded, since it may have run.
    """
    code = frame.f_code
    source = frames.source(code.co_filename)
    margin = None
    for number in range(min(line, len(source)), code.co_firstlineno - 1, -1):
        whole = text(source[number - 1])
        words = whole.lstrip()
        indent = len(whole) - len(words)
        if not words or words.startswith("#"):
            continue
        if margin is not None and indent > margin:
            if ".release()" in words:
                yield number, words, False
            continue
        if margin is not None:
            yield number, words, indent < margin
        margin = indent


def held(frame, line):
    # type: (Any, int) -> Iterator[tuple[Any, int]]
    """Yield what the function has entered by `with`, or acquired and not released, each with its line."""
    released = set()
    for number, words, is_around in _led_here(frame, line):
        entered, call = is_around and _WITH.match(words), _ACQUIRE_OR_RELEASE.match(words)
        if entered:
            for name in pools.NAME.findall(re.sub(r"\bas \w+|\(.*\)|#.*", "", entered.group(1))):
                yield lookups.value_of(frame, name), number
        elif call and call.group(2) == "release":
            released.add(call.group(1))
        elif call and call.group(1) not in released:
            yield lookups.value_of(frame, call.group(1)), number


def name_and_making(frame, line, thing):
    # type: (Any, int, Any) -> tuple[str, int | None]
    """Return the name by which a line knows an object, and the line that made it, if only one can have."""
    names = sorted(name for name, value in list(frame.f_globals.items()) if value is thing)
    is_global = bool(names)
    names += [name for name, value in named(frame, running(frame, line)) if value is thing]
    if not names:
        return "", None
    call = re.compile(r"\b%s\(" % re.escape(lookups.type_of(thing).__name__.lstrip("_")), re.IGNORECASE)
    assignment = re.compile(r"\s*(\w+\.)?%s\s*(:[^=]+)?=[^=]" % re.escape(names[0].rpartition(".")[2]))
    source = list(map(text, frames.source(frame.f_code.co_filename)))
    calls = [number for number, code in enumerate(source, 1) if call.search(code)]
    assigned = [number for number, code in enumerate(source, 1) if assignment.match(code)]
    is_sure = len(assigned) == 1 and assigned[0] in calls and (is_global or len(calls) == 1)
    return text(names[0]), assigned[0] if is_sure else None
