"""Finds in the source the `except` clause that catches an exception at a line.

It goes by indentation, since compiling a file could print warnings.
"""

import re

from tlslab_probe import frames
from tlslab_probe.events import text
from tlslab_probe.type_names import Any, Iterator  # noqa: F401

BROAD = frozenset(["Exception", "BaseException"])


class Handler(object):
    def __init__(self, is_broad, body):
        # type: (bool, list[str]) -> None
        self.is_broad = is_broad
        self.raises = any(re.match(r"raise\b", line) for line in body)
        self.may_reraise = any(
            re.search(r"\braise( \w+( from \w+)?)?\s*(#|$)|reraise\(", line) for line in body
        )


def _statements(lines, numbers):
    # type: (list[bytes], Any) -> Iterator[tuple[int, int, str]]
    """Yield the index, indentation and text of those lines that may begin a statement."""
    for index in numbers:
        line = text(lines[index]).expandtabs()
        code = line.strip()
        if code and code[0] not in "#)]}":
            yield index, len(line) - len(line.lstrip()), code


def _enclosing_tries(lines, number):
    # type: (list[bytes], int) -> Iterator[tuple[int, int]]
    """Yield the index and indentation of each `try` whose body holds the line, the innermost first."""
    least = None
    for index, indent, code in _statements(lines, range(min(number, len(lines)) - 1, -1, -1)):
        if least is None or indent < least:
            if least is not None and re.match(r"(async +)?def |class ", code):
                return
            least = indent
            if re.match(r"try *:", code):
                yield index, indent


def _clauses(lines, start, depth):
    # type: (list[bytes], int, int) -> list[list[str]]
    """Return the lines of each `except` clause of one `try`."""
    clauses = []  # type: list[list[str]]
    for _, indent, code in _statements(lines, range(start + 1, len(lines))):
        if indent == depth and re.match(r"except\b", code):
            clauses.append([code])
        elif indent <= depth:
            break
        elif clauses:
            clauses[-1].append(code)
    return clauses


def catching(code, line, kind):
    # type: (Any, int, Any) -> Handler | None
    """Return the clause that catches this class. A clause that names it by an alias is passed over."""
    lines = frames.source(code.co_filename)
    bases = set(base.__name__ for base in getattr(kind, "__mro__", [kind]))
    for start, depth in _enclosing_tries(lines, line):
        for clause in _clauses(lines, start, depth):
            head, _, rest = "\n".join(clause).partition(":")
            names = set(re.findall(r"\w+", re.sub(r"#.*", "", head))[1:])
            if not names or names & bases:
                is_broad = not (names & bases) - BROAD
                return Handler(is_broad, [each.strip() for each in rest.splitlines()])
    return None
