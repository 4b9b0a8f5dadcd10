"""Finds the literals under a secret's name in Python source.

It works on tokens and not on a syntax tree, since the source may be for Python 2, or only a few lines.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tlslab.base.masking import lazy
from tlslab.base.masking.credentials import Span
from tlslab.base.masking.secret_names import is_sure, is_telling, secret_parts

_TOKEN = lazy.pattern(
    r"(?P<comment>#[^\r\n]*)"
    r"""|(?i:[rbuft]{,2})(?P<quote>\"{3}|'{3})(?P<long>(?:[^"'\\]++|\\.|(?!(?P=quote))["'])*+)(?P=quote)"""
    r"""|(?i:[rbuft]{,2})(?:"(?P<double>(?:[^"\\\n]++|\\\r?.)*+)"|'(?P<single>(?:[^'\\\n]++|\\\r?.)*+)')"""
    r"|(?P<number>\d[\w.]*)|(?P<name>\w+)|(?P<joint>\\\r?\n)|(?P<sign>[=!:<>+*/%|&-]=|[^ \t\r\f])",
    re.S,
)
_NESTING = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)
_ASSIGNS, _COMPARES = ("=", ":="), ("==", "!=")
_PICKS = ("or", "else", "if")
_TAKES_A_NAME_AND_A_VALUE = lazy.pattern(
    r"(?i)get|pop|setdefault|(get|put|set)_?(env|attr)\w*|env\w*|config|str|set|\w*header|set_?cookie|getoption"
)
_TAKES_A_LOGIN = lazy.pattern(r"\w*(Basic|Digest|Proxy|Ntlm)Auth|login|(Plain|Basic)Credentials")
_WRAPS_A_VALUE = lazy.pattern(r"Secret\w*|Field|bytes")
_TAKES_A_SECRET = lazy.pattern(r"(set|make|check|hash|generate)_password(_hash)?|Fernet")
_AN_OPTIONS_NAME = lazy.pattern(r"([a-z]+_)*(pass(word|wd)?|pwd?|secret|token|(api)?key)(_[a-z]+)*")
_NUMERIC = lazy.pattern(r"(?i)(passw(or)?d|pwd|passcode|secret|api_?key|token)$")
_LONGEST_VALUE = 400
"""In tokens."""


@dataclass(frozen=True, slots=True)
class Token:
    kind: str
    """string, comment, number, name or sign. A line's end outside brackets is a sign."""
    text: str
    """Of a string, what is between its quotes."""
    start: int
    is_formatted: bool = False

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def code(self) -> str:
        """The text of a sign or a name, so that the string "=" is not taken for one."""
        return self.text if self.kind in ("sign", "name") else ""


_END = Token("sign", "\n", 0)


def tokens_of(source: str) -> list[Token]:
    tokens, depth = [], 0
    for found in _TOKEN.finditer(source):
        kind = found.lastgroup or ""
        if kind in ("long", "double", "single"):
            is_formatted = bool(re.match(r"(?i)r?[ft]", found[0]))
            tokens.append(Token("string", found[kind], found.start(kind), is_formatted))
        elif kind != "joint" and not (depth and found[0] == "\n"):
            depth = max(0, depth + _NESTING.get(found[0], 0))
            tokens.append(Token(kind, found[0], found.start()))
    return tokens


def secret_literals(tokens: Sequence[Token]) -> list[Span]:
    code = _Code([token for token in tokens if token.kind != "comment"])
    return [span for at in range(len(code.tokens)) for span in code.secrets_named_at(at)]


class _Code:
    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = tokens

    def __getitem__(self, at: int) -> Token:
        return self.tokens[at] if 0 <= at < len(self.tokens) else _END

    def secrets_named_at(self, at: int) -> Iterator[Span]:
        token = self[at]
        if token.kind == "name" and self[at + 1].code == "(":
            yield from self._in_call(token.text, at + 2)
        elif token.kind == "name" and is_telling(token.text) and (value := self._unpacked_into(at)):
            yield from self._in_value(token.text, value)
        elif token.kind == "name" and is_telling(token.text):
            yield from self._after(token.text, self._past_annotation(at + 1))
        elif token.kind == "string" and re.fullmatch(r"[\w.-]{2,100}", token.text) and is_telling(token.text):
            yield from self._under_key(token.text, at)

    def _end_of(self, start: int, stops: Sequence[str] = ()) -> int:
        """Return where the expression that begins here ends."""
        depth = 0
        for at in range(start, start + _LONGEST_VALUE):
            code = self[at].code
            depth += _NESTING.get(code, 0)
            if depth < 0 or code == "\n" or (not depth and code in (",", ";", ":", "for", *stops)):
                return at
        return start + _LONGEST_VALUE

    def _arguments(self, start: int) -> list[int]:
        """Return where each argument or element begins."""
        starts: list[int] = []
        while self[start].code not in (")", "]", "}", "\n") and len(starts) < _LONGEST_VALUE:
            starts.append(start)
            if self[end := self._end_of(start)].code != ",":
                break
            start = end + 1
        return starts

    def _unpacked_into(self, at: int) -> int | None:
        """Return where a name's value begins in a statement such as `user, password = "me", "..."`."""
        first = at
        while self[first - 1].code == "," and self[first - 2].kind == "name" and at - first < _LONGEST_VALUE:
            first -= 2
        last = at
        while self[last + 1].code == "," and self[last + 2].kind == "name" and last - at < _LONGEST_VALUE:
            last += 2
        if first == last or self[first - 1].code != "\n" or self[last + 1].code != "=":
            return None
        return next(iter(self._arguments(last + 2)[(at - first) // 2 :]), None)

    def _past_annotation(self, at: int) -> int:
        is_declared = self[at].code == ":" and self[at - 2].code in ("\n", "(", ",", ".", ";", ":")
        return self._end_of(at + 1, ["="]) if is_declared else at

    def _after(self, name: str, sign: int) -> Iterator[Span]:
        if self[sign].code in _ASSIGNS:
            yield from self._in_value(name, sign + 1)
            if name == "auth" and self[sign + 2].code == "," and self[sign + 4].code == "\n":
                yield from self._in_literal("password", sign + 3)
        elif self[sign].code in _COMPARES:  # a parser compares its tokens with words
            is_word = re.fullmatch(r"[A-Za-z_ -]*", self[sign + 1].text) and name.lower().endswith("token")
            yield from self._in_literal(name, sign + 1, is_direct=not is_word)

    def _under_key(self, name: str, at: int) -> Iterator[Span]:
        before, after = self[at - 1].code, self[at + 1].code
        if after == ":" and before in ("{", ",", "\n"):
            yield from self._in_value(name, at + 2)
        elif (before, after) == ("[", "]"):
            yield from self._after(name, at + 2)
        elif (before, after) == ("(", ","):
            callee = self[at - 2].code
            is_header = "-" in name.strip("-") or name in ("Authorization", "Cookie")
            is_header &= not (name.startswith("-") or callee.endswith("s")) and self[at + 3].code == ")"
            if is_header or _TAKES_A_NAME_AND_A_VALUE.fullmatch(callee):
                yield from self._in_value(name, at + 2) if self[at + 3].code != "=" else ()
            elif self[at + 3].code == ")" and is_sure(name):
                yield from self._in_literal(name, at + 2, is_direct=False)
            yield from self._in_defaults(name, self._arguments(at))

    def _in_defaults(self, name: str, arguments: Sequence[int]) -> Iterator[Span]:
        for start in arguments:
            if self[start].code in ("default", "fallback") and self[start + 1].code == "=":
                yield from self._in_value(name, start + 2)

    def _in_call(self, callee: str, start: int) -> Iterator[Span]:
        dotted = f"{self[start - 4].code}{self[start - 3].code}{callee}"
        if _TAKES_A_SECRET.fullmatch(callee) or dotted == "hmac.new":
            yield from self._in_literal("password", start)
        elif _TAKES_A_LOGIN.fullmatch(callee) or dotted in ("cookies.set", "jwt.encode", "jwt.decode"):
            for second in self._arguments(start)[1:2]:
                yield from self._in_literal("cookie" if dotted == "cookies.set" else "password", second)

    def _in_value(self, name: str, start: int) -> Iterator[Span]:
        """Yield the secrets of an expression: literals that may be its value, and any that look random."""
        end = self._end_of(start)
        for at in range(start, end):
            is_key = self[at + 1].code == ":" or (self[at - 1].code, self[at + 1].code) == ("[", "]")
            if not is_key and self[at - 1].code != "=":
                yield from self._in_literal(name, at, is_direct=False)
        at = start
        while at < end:
            stop = self._end_of(at, _PICKS)
            if self[at - 1].code != "if":
                yield from self._in_choice(name, at, stop)
            at = stop + 1

    def _in_choice(self, name: str, start: int, end: int) -> Iterator[Span]:
        """Yield the secrets of an expression with no `or` and no `if` in it."""
        first = self[start]
        if first.kind in ("string", "number"):
            yield from self._in_concatenation(name, start, end)
        elif first.code in ("(", "["):
            yield from self._in_elements(name, self._arguments(start + 1))
        elif first.code == "{" and name.lower().endswith(("cookies", "passwords", "api_keys")):
            for at in range(start, end):
                yield from self._in_literal("password", at) if self[at - 1].code == ":" else ()
        elif opening := next((at for at in range(start + 1, end) if self[at].code == "("), None):
            yield from self._in_arguments(name, self[opening - 1].code, self._arguments(opening + 1))

    def _in_concatenation(self, name: str, start: int, end: int) -> Iterator[Span]:
        others = (at for at in range(start + 1, end) if self[at].kind != "string" and self[at].code != "+")
        stop = next(others, end)
        is_whole = stop == end or (self[stop].code == "." and self[stop + 1].code in ("encode", "strip"))
        for at in range(start, stop):
            yield from self._in_literal(name, at, is_direct=is_whole)

    def _in_arguments(self, name: str, callee: str, arguments: Sequence[int]) -> Iterator[Span]:
        """Yield the secrets that a call may return: a look-up's default, or the value that it wraps."""
        yield from self._in_defaults(name, arguments)
        if arguments[1:] and _TAKES_A_NAME_AND_A_VALUE.fullmatch(callee):
            # ConfigParser's get(section, option) has no default there.
            if not (callee == "get" and _AN_OPTIONS_NAME.fullmatch(self[arguments[1]].text)):
                yield from self._in_literal(name, arguments[1])
        elif arguments and _WRAPS_A_VALUE.fullmatch(callee):
            yield from self._in_literal(name, arguments[0])

    def _in_elements(self, name: str, starts: Sequence[int]) -> Iterator[Span]:
        if len(starts) == 2 and re.search(r"(?i)(auth|credentials|creds)$", name):
            yield from self._in_literal("password", starts[1])
        elif len(starts) == 1 or name.lower().endswith("s"):
            for start in starts:
                yield from self._in_value(name, start)

    def _in_literal(self, name: str, at: int, is_direct: bool = True) -> Iterator[Span]:
        token = self[at]
        if token.kind == "string":
            for start, end in secret_parts(name, token.text, is_direct):
                yield token.start + start, token.start + end
        elif is_direct and re.fullmatch(r"\d{4,}", token.text) and is_sure(name) and _NUMERIC.search(name):
            yield token.start, token.end
