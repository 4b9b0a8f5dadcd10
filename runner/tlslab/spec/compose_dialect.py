"""Names the lines of an env file that Docker Compose reads otherwise than python-dotenv does.

No message holds any part of a value.
"""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tlslab.base.errors import UsageError

_QUOTED = re.compile(r"""(?P<quote>["'])(?P<text>(?:\\.|(?!(?P=quote)).)*)(?P=quote)""", re.DOTALL)
_ESCAPE = re.compile(r'\\(?:[abfnrtv$"\\]|0\d{0,3})')
_ESCAPED = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "$": "$$"}
_DOLLAR = re.compile(r"\$(?:(?P<escaped>\$)|(?P<bare>[A-Za-z_]\w*)|\{)", re.ASCII)
_BRACED = re.compile(r"(?P<name>[A-Za-z_]\w*)(?:(?P<operator>:?[-+?])(?P<word>.*))?", re.ASCII | re.DOTALL)
_DEEPEST = 20


def compare_with_compose(
    where: str, written: str, value: str, earlier: Mapping[str, str], warn: Callable[[str], None]
) -> None:
    """Refuse a line that asks for an expansion of Compose's, and warn of one that only may differ.

    `written` is the text after the `=`, and `value` is python-dotenv's reading of it.
    """
    compose = _Compose({**earlier, **os.environ}, earlier)
    if compose.value_of(written) == value:
        return
    if form := compose.own_form:
        raise UsageError(
            f"{where} uses {form}, which Docker Compose reads otherwise than python-dotenv, the dialect of "
            "--env-file. Write ${NAME} for a variable, or the value itself in single quotes."
        )
    warn(
        f"warning: Docker Compose would read {where} otherwise, because of {compose.difference}. "
        "It is read as python-dotenv reads it. Write the value itself in single quotes to settle that."
    )


class _ComposeError(Exception):
    """Compose stops at this line."""


@dataclass
class _Compose:
    """Reads one value as Compose's `env_file` does, and notes what it met on the way."""

    variables: Mapping[str, str]
    earlier: Mapping[str, str]
    own_form: str | None = None
    """An expansion that was plainly meant for Compose."""
    difference: str = "a backslash or a #"

    def value_of(self, written: str) -> str | None:
        written = written.lstrip(" \t")
        quoted = _QUOTED.match(written)
        if quoted and quoted["quote"] == "'":
            return re.sub(r"\\(.)", lambda m: "'" if m[1] == "'" else m[0], quoted["text"], flags=re.DOTALL)
        if quoted:
            text = _ESCAPE.sub(_unescaped, quoted["text"])
        else:
            text = written.partition("\n")[0].partition(" #")[0].rstrip()
        try:
            return self._expanded(text, 0)
        except _ComposeError:
            return None

    def _expanded(self, text: str, depth: int) -> str:
        parts, position = [], 0
        while found := _DOLLAR.search(text, position):
            parts.append(text[position : found.start()])
            position = found.end()
            if found["escaped"]:
                self.difference = "$$ or \\$, which is one $ there"
                parts.append("$")
            elif name := found["bare"]:
                self.difference = "a $ before a name, which begins a variable there"
                self.own_form = "$NAME without braces" if name in self.variables else self.own_form
                parts.append(self.variables.get(name, ""))
            else:
                end = self._closing_brace(text, position)
                parts.append(self._braced(text[position:end], depth))
                position = end + 1
        return "".join([*parts, text[position:]])

    def _closing_brace(self, text: str, start: int) -> int:
        level = 1
        for brace in re.compile(r"[{}]").finditer(text, start):
            level += 1 if brace[0] == "{" else -1
            if not level:
                return brace.start()
        if (last := text.rfind("}", start)) < 0:
            self.difference = "a ${ that is not closed"
            raise _ComposeError
        return last

    def _braced(self, inside: str, depth: int) -> str:
        found = _BRACED.fullmatch(inside)
        if not found or depth > _DEEPEST:
            self.difference = "a ${...} that it refuses"
            raise _ComposeError
        name, operator, word = found["name"], found["operator"], found["word"]
        value = self.variables.get(name)
        if self.earlier.get(name, value) != value:
            self.difference = "a variable that both the file and your shell set, where it takes the shell's"
        return self._operated(value, operator, word, depth) if operator else value or ""

    def _operated(self, value: str | None, operator: str, word: str, depth: int) -> str:
        """Apply an operator for a default, an alternative or an error, as in `${NAME:-word}`."""
        is_set = bool(value) if operator[0] == ":" else value is not None
        if operator != ":-":
            self.own_form = f"${{NAME{operator}...}}"
        elif value == "":
            self.own_form = "${NAME:-...} for a variable that is set but empty"
        elif "${" in word:
            self.own_form = "one ${...} within another"
        if operator[-1] == "+":
            return self._expanded(word, depth + 1) if is_set else ""
        if operator[-1] == "?" and not is_set:
            raise _ComposeError
        return (value or "") if is_set else self._expanded(word, depth + 1)


def _unescaped(found: re.Match[str]) -> str:
    code = found[0][1:]
    if code[0] != "0":
        return _ESCAPED.get(code, code)
    return chr(int(code, 8)) if re.fullmatch(r"0[0-3][0-7]{2}", code) else "\\" + code[1:]
