"""Recognises an error of code that read an answer of another shape than it expects."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tlslab.analysis.error_identity import error_type
from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase, Position
from tlslab.fixes.triage.own_errors import is_deliberate
from tlslab.fixes.triage.stacks import below_own, is_in_a_package
from tlslab.fixes.triage.value_trail import CLIENTS, Trail
from tlslab.results.model import Frame

OF_A_PARSER = re.compile(
    r"JSONDecode|Parser?Error|ExpatError|XMLSyntax|Validation(Error|Exception)|ContentTypeError"
    r"|Deseriali[sz]ation|Missing(Token|Value|Field)"
)
STAND_IN_KEYS = {"ok", "method", "host", "path"}
_QUOTES_A_STAND_IN = re.compile(r"""["']ok["']: [Tt]rue, u?["']m|unexpected keyword argument 'ok'""")
_OF_A_JSON_VALUE = re.compile(
    r"^(KeyError|IndexError)\b|^TypeError: .*(indices must be|NoneType|'bool' object|type: 'slice')"
    r"|^AttributeError: '(NoneType|dict|str|unicode|bool)' object"
)
_OF_A_BODY = re.compile(r"json|resp|body|data|payload|result|token|content|parse", re.I)
_TRANSPORTS = (*CLIENTS, "httpcore", "httpcore2", "h11", "h2", "anyio", "gevent", "eventlet", "OpenSSL")
_MISSING_FIELD = re.compile(r"(?m)^(\w+)\n +[Ff]ield required")
_MOST_FIELDS = 4
BLANK = "..."


@dataclass(frozen=True)
class BodyError:
    text: str
    stack: Sequence[Frame]
    project: Codebase = field(repr=False)

    @cached_property
    def _positions(self) -> list[Position]:
        return self.project.positions(self.stack)

    @property
    def _key(self) -> str:
        return (
            self.text.removeprefix("KeyError: ").removeprefix("u") if self.text.startswith("KeyError") else ""
        )

    @property
    def quotes_a_stand_in(self) -> bool:
        return bool(_QUOTES_A_STAND_IN.search(self.text)) and not is_deliberate(self.stack)

    @property
    def packages(self) -> set[str]:
        """Those that the user's line had called."""
        return {frame.file.partition("/")[0] for frame in below_own(self.stack) if frame.owner == "package"}

    @property
    def is_of_a_shape(self) -> bool:
        """Check the error's kind and its place. Whether the value came from an answer is for `trail`."""
        if self.quotes_a_stand_in or OF_A_PARSER.search(error_type(self.text)):
            return True
        if is_deliberate(self.stack):  # code that looks for the stand-in's own keys was written for it
            return bool(self.trail and self.trail.reads_a_body and not self.trail.words & STAND_IN_KEYS)
        below = below_own(self.stack)
        if below and below[0].function not in ("__getitem__", "__getattr__"):
            return self._is_of_an_sdks_reading
        return self._is_of_a_json_value

    @property
    def _is_of_a_json_value(self) -> bool:
        return bool(_OF_A_JSON_VALUE.search(self.text)) and self._key.strip("'") not in STAND_IN_KEYS

    @property
    def _is_of_an_sdks_reading(self) -> bool:
        last = self.stack[-1]
        if not is_in_a_package(self.stack) or last.file.partition("/")[0] in _TRANSPORTS:
            return False
        # A stand-in has status 200, so an SDK that tells of a server's error took the body for one.
        if re.search(r"string indices must be|\(500\)", self.text):
            return True
        names_the_key = self._key.strip("'") in re.findall(r"""["'](\w+)["']""", last.code) or not self._key
        reads_a_body = bool(_OF_A_BODY.search(last.code)) and "[" in last.code
        return self._is_of_a_json_value and names_the_key and reads_a_body

    @cached_property
    def trail(self) -> Trail | None:
        """Where the value came from, or None if no line of the user's is known."""
        return Trail(self.project, self._positions, self._failing()) if self._positions else None

    def _on_the_line(self) -> list[ast.expr]:
        at = self._positions[0]
        return [node for node in at.source.find(ast.expr, at.statement) if at.line in at.source.lines(node)]

    def _subscripts(self) -> list[ast.Subscript]:
        """Return those that ask for the missing key."""
        found = (
            [node for node in self._on_the_line() if isinstance(node, ast.Subscript)]
            if self._positions
            else []
        )
        return [
            one for one in found if isinstance(one.slice, ast.Constant) and repr(one.slice.value) == self._key
        ]

    def _failing(self) -> list[ast.expr]:
        """Return the expressions whose value the failing line could not use."""
        at, nodes = self._positions[0], self._on_the_line()
        if is_deliberate(self.stack) and at.statement:
            around = [at.statement, *at.source.ancestors(at.statement)]
            return [node.test for node in around if isinstance(node, ast.Assert | ast.If)][:1]
        if named := self._subscripts():
            return [one.value for one in named]
        lacked = re.search(r"has no attribute '(\w+)'", self.text)
        if lacked and (read := [n for n in nodes if isinstance(n, ast.Attribute) and n.attr == lacked[1]]):
            return [one.value for one in read]
        if below_own(self.stack) or self.quotes_a_stand_in:
            return [node for node in nodes if isinstance(node, ast.Call)]
        if re.search(r"^(Key|Index)Error|subscriptable|indices|__getitem__", self.text):
            found = [node for node in nodes if isinstance(node, ast.Subscript)]
            return [one.value for one in found if not (self._key and isinstance(one.slice, ast.Constant))]
        return [node for node in nodes if names.is_read(node) or isinstance(node, ast.Call)]

    @property
    def wanted(self) -> Any:
        """The part of a body that the error shows to be missing."""
        if re.search("xml|expat", f"{self.text} {self.stack[-1].file}", re.I):
            return f"<{BLANK}/>"
        if "string indices must be" in self.text:  # a loop over the stand-in gave its keys
            return [{}]
        if fields := _MISSING_FIELD.findall(self.text):
            return dict.fromkeys(fields[:_MOST_FIELDS], BLANK)
        if named := self._subscripts():
            return self._nested(named[0])
        is_in_the_code = self._key.strip("'").isidentifier() and self._key.strip("'") in self.stack[-1].code
        return {self._key.strip("'"): BLANK} if is_in_the_code else {}

    def _nested(self, node: ast.AST | None) -> Any:
        """Return `{"a": [...]}` for the `x["a"]` of `x["a"][0]`."""
        if not (isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant)):
            return BLANK
        outer = self._positions[0].source.parent(node)
        inner = self._nested(outer if getattr(outer, "value", None) is node else None)
        return {node.slice.value: inner} if isinstance(node.slice.value, str) else [inner]
