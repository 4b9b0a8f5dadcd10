"""Finds the call that each line of a source file lies within.

Before Python 3.8, a call that spans lines is reported at its last argument, which alone says little.
"""

import re

_TOKEN = re.compile(
    r'''\#[^\n]* | """(?:\\.|[^\\])*?""" | \'\'\'(?:\\.|[^\\])*?\'\'\' | "(?:\\.|[^"\\\n])*"'''
    r"""| '(?:\\.|[^'\\\n])*' | [\w.]+\(? | [][(){}\n]""",
    re.DOTALL | re.VERBOSE,
)


def by_line(source):
    # type: (str) -> dict[int, str]
    """Return, for each line that begins among a call's arguments, the name of what is called."""
    found, line = {}, 1
    opened = []  # type: list[str]
    for token in _TOKEN.findall(source):
        line += token.count("\n")
        if token == "\n" and opened and opened[-1]:
            found[line] = opened[-1]
        elif token in (")", "]", "}"):
            del opened[-1:]
        elif token in ("(", "[", "{"):
            opened.append("".join(opened[-1:]))
        elif token.endswith("(") and not token.startswith("#"):
            opened.append(token[:-1])
    return found
