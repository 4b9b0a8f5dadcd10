"""Masks the secrets in a file's text so that it still parses, and keeps every line in its place."""

import bisect
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from tlslab.base.masking import credentials, named_values, secrets
from tlslab.base.masking.credentials import MASK, Span, merged
from tlslab.base.masking.python_literals import Token, secret_literals, tokens_of

_STAND_IN_HOST = "masked.example"
_FIELD = re.compile(r"\{\{|\}\}|\{(?:[^{}]|\{[^{}]*\})*\}")
_ESCAPE = re.compile(r"\\(?:N\{[^}]*\}|x\w\w|u\w{4}|U\w{8}|\r\n|.)", re.S)
_BARE_IN_YAML = re.compile(r"(^ *|^ *- +|: +|, +|\[)(\*{4}[^\s,\]}\"']*?)(?=:\s| +#| *[,\]}]| *\r?$)", re.M)
"""YAML would take a value that begins with a mask for an alias."""
_BARE_NUMBER = re.compile(r"""(^[^"'\n]*= *|["'] *[:=] *)(\*{4})(?= *[#,}]| *\r?$)""", re.M)


def in_python(source: str, is_to_run: bool = False) -> str:
    """Mask inside strings and comments, and put a string in the place of a secret number.

    With `is_to_run`, a URL gets a stand-in. A client would refuse `****`, and in the lab any host answers.
    """
    return _in_python(source, is_to_run, secrets.revision)


@lru_cache(maxsize=2000)
def _in_python(source: str, is_to_run: bool, _revision: int) -> str:
    tokens = tokens_of(source)
    by_name = secret_literals(tokens)
    for token in tokens:
        if token.kind in ("string", "comment"):
            by_name += [(token.start + start, token.start + end) for start, end in _in_prose(token)]
    spans = merged([*by_name, *credentials.in_text(source), *secrets.in_code(source)])
    return _replaced(source, _replacements(source, tokens, spans), is_to_run)


def in_configuration(text: str, name: str = "", is_to_run: bool = False) -> str:
    """Mask the values of keys such as `password` too. `name` is the file's, and `is_to_run` as for Python."""
    spans = [*named_values.in_configuration(text), *credentials.in_text(text), *secrets.in_code(text)]
    lines = merged(line for span in spans for line in _lines(text, span))
    hidden = _replaced(text, ((start, end, MASK) for start, end in lines), is_to_run)
    if hidden != text and name.endswith((".yaml", ".yml")):
        return _quoted(hidden, _BARE_IN_YAML)
    return _quoted(hidden, _BARE_NUMBER) if hidden != text and name.endswith((".toml", ".json")) else hidden


def _replaced(text: str, masks: Iterable[tuple[int, int, str]], is_to_run: bool) -> str:
    parts, position = [], 0
    for start, end, mask in masks:
        parts += [text[position:start], (is_to_run and _stand_in(text[start:end])) or mask]
        position = end
    return "".join([*parts, text[position:]])


def _quoted(text: str, bare_mask: re.Pattern[str]) -> str:
    def quote(found: re.Match[str]) -> str:
        line = text[text.rfind("\n", 0, found.start(2)) + 1 : found.start(2)]
        is_in_quotes = len(re.findall(r'(?<!\\)"', line)) % 2 or line.count("'") % 2
        return found[0] if is_in_quotes else found[1] + json.dumps(found[2])

    return bare_mask.sub(quote, text)


def _in_prose(token: Token) -> list[Span]:
    """Find the secrets in a string such as a connection's, or in code that was commented out."""
    spans = named_values.in_text(token.text)
    if token.kind == "comment":
        spans += secret_literals(tokens_of(token.text.replace("#", " ", 1)))
    return spans


def _lines(text: str, span: Span) -> Iterator[Span]:
    """Split a span at the ends of lines, and leave their indentation."""
    return (found.span() for found in re.compile(r"\S(?:[^\r\n]*\S)?").finditer(text, *span))


def _replacements(
    source: str, tokens: Sequence[Token], spans: Sequence[Span]
) -> Iterator[tuple[int, int, str]]:
    ends = [token.end for token in tokens]
    done = 0
    for start, end in spans:
        for token in tokens[bisect.bisect_right(ends, start) : bisect.bisect_left(ends, end) + 1]:
            if token.kind == "number" and start <= token.start and token.end <= end:
                yield token.start, token.end, f'"{MASK}"'
            elif token.kind in ("string", "comment"):
                for first, last in _inside(source, token, (start, end)):
                    if first >= done:
                        yield first, (done := last), MASK


def _inside(source: str, token: Token, span: Span) -> Iterator[Span]:
    """Yield the parts of a span that lie in a token, with whole escapes and none of an f-string's fields."""
    content = token.start + len("#") if token.kind == "comment" else token.start
    start, end = max(span[0], content), min(span[1], token.end)
    kept: list[Span] = []
    for escape in _ESCAPE.finditer(source, token.start, token.end) if token.kind == "string" else ():
        if escape[0].endswith("\n"):
            kept.append(escape.span())
        start = escape.start() if escape.start() < start < escape.end() else start
        end = escape.end() if escape.start() < end < escape.end() else end
    if token.is_formatted:
        kept += [field.span() for field in _FIELD.finditer(source, token.start, token.end)]
    for first, last in [*merged(kept), (end, end)]:
        yield from _lines(source, (start, min(first, end))) if start < min(first, end) else ()
        start = max(start, last)


def _stand_in(url: str) -> str | None:
    scheme = re.match(r"[a-z][a-z\d+]*://", url)
    slash = "/" if url.endswith("/") else ""
    return f"{scheme[0]}{_STAND_IN_HOST}{slash}" if scheme else None
