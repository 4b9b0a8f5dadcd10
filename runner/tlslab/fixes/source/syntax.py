"""Rewrites source of any Python version into text of the same length that this Python's `ast` parses.

Only what differs between versions is replaced, so each node's position holds for the real text too.
Comments become spaces. An f-string becomes a list of its expressions, which gives them exact positions.
"""

import re
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""(?P<space>[ \t\f]+|\\\r?\n)
      | (?P<newline>\r\n|\r|\n)
      | (?P<comment>\#[^\r\n]*)
      | (?P<string>(?P<prefix>(?i:[bfrtu]{0,2}))(?P<quote>'''|\"\"\"|'|\"))
      | (?P<number>0[xXoObB]\w+|(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?[jJlL]?)
      | (?P<name>\w+)
      | (?P<operator><>|[=!<>]=|.)""",
    re.VERBOSE | re.DOTALL,
)
_DEPTH_CHANGE = {**dict.fromkeys("([{", 1), **dict.fromkeys(")]}", -1)}
_KEYWORDS_AFTER_A_NAME = ("in", "is", "if", "and", "or", "else", "for", "as")


@dataclass
class _Lexeme:
    kind: str
    text: str
    start: int
    depth: int
    fields: list[tuple[int, int]] | None = None  # the expressions of an f-string

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class MaskedText:
    """`out` has the characters of the parsable text, and `strings` the spans of its string literals."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.out = list(text)
        self.strings: list[tuple[int, int]] = []
        self.code(0, len(text))

    def put(self, start: int, text: str) -> None:
        self.out[start : start + len(text)] = text

    def blank(self, start: int, end: int) -> None:
        self.put(start, re.sub(r"[^\r\n]", " ", self.text[start:end]))

    def token(self, at: int, depth: int) -> _Lexeme:
        match = _TOKEN.match(self.text, at)
        if match is None:
            raise SyntaxError("a string is never closed")
        if not match["string"]:
            return _Lexeme(match.lastgroup or "", match[0], at, depth)
        prefix = match["prefix"].lower()
        fields: list[tuple[int, int]] | None = [] if {"f", "t"} & set(prefix) else None
        end = self.string_end(match.end(), match["quote"], "r" in prefix, fields)
        return _Lexeme("string", self.text[at:end], at, depth, fields)

    def string_end(self, at: int, quote: str, raw: bool, fields: list[tuple[int, int]] | None) -> int:
        text = self.text
        while not text.startswith(quote, at):
            if at >= len(text):
                raise SyntaxError("a string is never closed")
            if fields is not None and not raw and text.startswith("\\N{", at):
                at = text.find("}", at) + 1 or len(text)
            elif text[at] == "\\":
                at += 1 if fields is not None and text.startswith(("{", "}"), at + 1) else 2
            elif fields is not None and text[at] == "{":
                at = at + 2 if text.startswith("{{", at) else self.field_end(at + 1, fields)
            else:
                at += 1
        return at + len(quote)

    def field_end(self, start: int, fields: list[tuple[int, int]]) -> int:
        """Read one replacement field of an f-string, with any that its format holds."""
        at, depth = start, 0
        while (token := self.token(at, depth)).text not in ("}", ":", "!", "=") or depth:
            depth += _DEPTH_CHANGE.get(token.text, 0)
            at = token.end
        fields.append((start, at))
        while not self.text.startswith("}", at):
            if at >= len(self.text):
                raise SyntaxError("a string is never closed")
            at = self.field_end(at + 1, fields) if self.text[at] == "{" else at + 1
        return at + 1

    def code(self, at: int, end: int) -> None:
        statement: list[_Lexeme] = []
        depth = 0
        while at < end:
            token = self.token(at, depth)
            at = token.end
            if token.kind == "comment":
                self.blank(token.start, at)
            elif not depth and (token.kind == "newline" or token.text == ";"):
                self.statement(statement)
                statement = []
            elif token.kind not in ("space", "newline"):
                depth += _DEPTH_CHANGE.get(token.text, 0)
                token.depth = min(token.depth, depth)
                statement.append(token)
        self.statement(statement)

    def statement(self, tokens: list[_Lexeme]) -> None:
        backticks = 0
        for index, token in enumerate(tokens):
            before = tokens[index - 1] if index else None
            if token.kind == "string" and not (before and before.kind == "string"):
                count = next((n for n, t in enumerate(tokens[index:]) if t.kind != "string"), len(tokens))
                self.literal(tokens[index : index + count])
            elif token.kind == "number" and re.fullmatch(r"0\d+|.*[lL]", token.text):
                self.put(token.start, "1" * len(token.text))
            elif token.text == "<>":
                self.put(token.start, "!=")
            elif token.text == "`":
                self.put(token.start, "()"[backticks % 2])
                backticks += 1
            elif token.kind == "name":
                leads = before is None or (before.text == ":" and not before.depth)
                self.word(token, tokens, index + 1, leads)

    def word(self, token: _Lexeme, tokens: list[_Lexeme], following: int, leads: bool) -> None:
        """Mask what a keyword begins, if that differs between versions. `leads` if it starts a statement."""
        after = tokens[following] if following < len(tokens) else _Lexeme("", "", token.end, 0)
        has_operand = after.kind in ("name", "string", "number") and after.text not in _KEYWORDS_AFTER_A_NAME
        match token.text:
            case "print" | "exec" if leads and (has_operand or after.text in ("[", "{", "`", "~")):
                self.put(token.start, "_".ljust(len(token.text) - 1) + ",")
            case "except" | "raise":
                self.clause_commas(tokens[following:])
            case "async" if after.text not in ("def", "with", "for"):
                self.put(token.start, "Async")
            case "lambda":
                self.tuple_parameters(tokens[following - 1 :], ":", token.depth)
            case "def" | "class" | "type" if token.text != "type" or (leads and has_operand):
                self.definition(token, tokens[following:])

    def clause_commas(self, tokens: list[_Lexeme]) -> None:
        """Mask the commas of Python 2's `except E, error:` and `raise E, "text"`."""
        for token in tokens:
            if not token.depth and token.text == ":":
                break
            if not token.depth and token.text == ",":
                self.put(token.start, "|")

    def definition(self, keyword: _Lexeme, rest: list[_Lexeme]) -> None:
        if keyword.text == "type":
            self.put(keyword.start, "_  .")
        if len(rest) > 1 and rest[1].text == "[":  # type parameters
            close = next((t for t in rest[2:] if t.depth == rest[1].depth), rest[1])
            spaces = re.sub(r"[^\r\n]", " ", self.text[rest[1].start : close.end])
            self.put(rest[1].start, re.sub(r" (?=\r?\n)", r"\\", spaces))
            for token in rest[1 : rest.index(close)]:
                token.kind = token.text = ""
        elif keyword.text == "def":
            self.tuple_parameters(rest[1:], ")", keyword.depth)

    def tuple_parameters(self, tokens: list[_Lexeme], closer: str, depth: int) -> None:
        """Mask Python 2's `def f(a, (b, c))` as `def f(a, _)`."""
        level = depth + 1 if closer == ")" else depth
        for index, token in enumerate(tokens[1:], 1):
            if token.text == closer and token.depth == depth:
                return
            if token.text == "(" and token.depth == level and (index == 1 or tokens[index - 1].text == ","):
                close = next((t for t in tokens[index + 1 :] if t.depth == level), token)
                self.blank(token.start, close.end)
                self.put(close.start, chr(0x4E00 + index))  # a name that no other parameter has

    def literal(self, parts: list[_Lexeme]) -> None:
        """Mask adjacent string literals, which the parser joins into one."""
        self.strings += [(part.start, part.end) for part in parts]
        if all(part.fields is None for part in parts):
            for part in parts:
                plain = re.sub(r"[^\x01-\x7f]", "?", re.sub(r"\\[^\r\n]", r"\\n", part.text))
                self.put(part.start, _without_prefix(plain))
            return
        self.blank(parts[0].start, parts[-1].end)
        for start, end in (span for part in parts for span in part.fields or []):
            self.put(start, self.text[start:end] + ",")
            self.code(start, end)
        self.put(parts[0].start, "[")
        self.put(parts[-1].end - 1, "]")


def _without_prefix(literal: str) -> str:
    """Return the literal, padded to the same length. Python 2 has the prefix ur, and joins bytes to text."""
    bare = literal.lstrip("bBrRuU")
    quotes = 3 if bare.startswith(("'''", '"""')) else 1
    return bare[:-quotes].ljust(len(literal) - quotes) + bare[-quotes:]
