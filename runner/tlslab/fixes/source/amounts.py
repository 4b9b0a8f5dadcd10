"""Works out the number that an expression stands for, through constants, parameters and settings."""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

from tlslab.fixes.source import arguments, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import SourceFile

NUMBER = re.compile(r"-?\d+(\.\d+)?")
_MOST_STEPS = 25
_CONVERSIONS = ("int", "float", "str", "round")
_LOOKUPS = ("get", "getenv", "getint", "getfloat", "getattr", "config", "env", "pop", "int", "float")
_OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
}


@dataclass(frozen=True)
class Amount:
    """All that an expression may stand for. None counts as infinity, and True as 1."""

    numbers: frozenset[float] = frozenset()
    unknown: frozenset[str] = frozenset()
    """A description of each value that the source does not give."""
    literals: frozenset[Located[ast.Constant]] = frozenset()
    """Where the numbers that go into it are written."""
    keys: frozenset[str] = frozenset()
    """The names of the variables and settings that it is read through."""

    @classmethod
    def exactly(cls, number: float) -> Self:
        return cls(frozenset([number]))

    @classmethod
    def any_of(cls, parts: Iterable["Amount"]) -> Self:
        found = list(parts)
        return cls(
            frozenset(number for part in found for number in part.numbers),
            frozenset(text for part in found for text in part.unknown),
            frozenset(literal for part in found for literal in part.literals),
            frozenset(key for part in found for key in part.keys),
        )

    @property
    def number(self) -> float | None:
        """Its value, if the source gives exactly one."""
        return min(self.numbers) if len(self.numbers) == 1 and not self.unknown else None

    @property
    def value(self) -> tuple[tuple[float, ...], tuple[str, ...]]:
        """What is equal for two amounts that stand for the same, wherever they are written."""
        return tuple(sorted(self.numbers)), tuple(sorted(self.unknown))

    def read_as(self, key: str) -> Self:
        return replace(self, keys=self.keys | {key})


def of(project: Codebase, source: SourceFile, node: ast.expr) -> Amount:
    """Return what an expression stands for. A setting stands for its default."""
    return _Evaluator(project).amount(source, node)


def text_of(node: ast.AST | None) -> str:
    """Return the text of a string literal, or "" for any other node."""
    return node.value.strip() if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


class _Evaluator:
    def __init__(self, project: Codebase) -> None:
        self._project = project
        self._known: dict[ast.expr, Amount] = {}
        self._depth = 0

    def amount(self, source: SourceFile, node: ast.expr) -> Amount:
        if node not in self._known:
            self._known[node] = Amount()  # what a value that depends on itself adds
            self._depth += 1
            self._known[node] = self._evaluate(source, node) if self._depth < _MOST_STEPS else _unknown("")
            self._depth -= 1
        return self._known[node]

    def _any_of(self, source: SourceFile, nodes: Iterable[ast.expr]) -> Amount:
        return Amount.any_of(self.amount(source, node) for node in nodes)

    def _evaluate(self, source: SourceFile, node: ast.expr) -> Amount:
        match node:
            case ast.Constant():
                return _constant(Located(source, node))
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number) | float(number))):
                return Amount.exactly(-number)
            case ast.Name() | ast.Attribute():
                values = [self.amount(*value) for value in self._project.values(source, node)]
                name = names.last_name(node)
                return (Amount.any_of(values) if values else _unknown(name)).read_as(name)
            case ast.Subscript() if key := text_of(node.slice):
                return self._setting(source, node.value, key, [])
            case ast.BoolOp(op=ast.Or()):
                return self._first_set(source, node.values)
            case ast.IfExp():
                return self._any_of(source, [node.body, node.orelse])
            case ast.Tuple():
                return self._any_of(source, node.elts)
            case ast.Call():
                return self._call(source, node)
            case ast.BinOp():
                return self._arithmetic(source, node)
        return _unknown(type(node).__name__)

    def _first_set(self, source: SourceFile, options: list[ast.expr]) -> Amount:
        """Evaluate `given or default`, in which a None stands for nothing."""
        given = self._any_of(source, options[:-1])
        given = replace(given, numbers=given.numbers - {0, math.inf})
        return Amount.any_of([given, self.amount(source, options[-1])])

    def _call(self, source: SourceFile, call: ast.Call) -> Amount:
        name, given = names.last_name(call.func), arguments.values(call)
        defaults = [one.value for one in arguments.keywords(call, "default", "fallback")]
        keys = [one for one in call.args[:2] if text_of(one) and not NUMBER.fullmatch(text_of(one))]
        if name in _LOOKUPS and keys:
            defaults += call.args[call.args.index(keys[-1]) + 1 :][:1]
            return self._setting(source, getattr(call.func, "value", call.func), text_of(keys[-1]), defaults)
        if name in _CONVERSIONS and call.args:
            return self.amount(source, call.args[0])
        if name.lower() == "field" and (defaults or call.args):
            return self._any_of(source, defaults or call.args[:1])
        if name.endswith("Timeout") and given:
            return self._any_of(source, given)
        return _formula(name, [self.amount(source, one) for one in given])

    def _setting(self, source: SourceFile, holder: ast.expr, key: str, defaults: list[ast.expr]) -> Amount:
        """Evaluate an entry of a dictionary that the source spells out, or else the lookup's default."""
        entries = [
            self.amount(other, value)
            for other, table in self._project.values(source, holder)
            if isinstance(table, ast.Dict)
            for name, value in zip(table.keys, table.values, strict=True)
            if text_of(name) == key
        ]
        found = entries or [self.amount(source, one) for one in defaults] or [_unknown(key)]
        return Amount.any_of(found).read_as(key)

    def _arithmetic(self, source: SourceFile, node: ast.BinOp) -> Amount:
        left, right = self.amount(source, node.left), self.amount(source, node.right)
        formula, apply = _formula(type(node.op).__name__, [left, right]), _OPERATORS.get(type(node.op))
        if apply and left.number and right.number and math.isfinite(left.number + right.number):
            return replace(
                formula, numbers=frozenset([apply(left.number, right.number)]), unknown=frozenset()
            )
        return formula


def _constant(literal: Located[ast.Constant]) -> Amount:
    value = literal.node.value
    if value is None:
        return Amount.exactly(math.inf)
    if isinstance(value, bool):
        return Amount.exactly(value)
    if isinstance(value, float) or NUMBER.fullmatch(str(value).strip()):
        return Amount(frozenset([float(str(value))]), literals=frozenset([literal]))
    return _unknown(str(value))


def _unknown(text: str) -> Amount:
    return Amount(unknown=frozenset([text]))


def _formula(name: str, parts: list[Amount]) -> Amount:
    """Return an amount that is equal to another only if the same is done to equal parts."""
    text = f"{name}:{hash(tuple(part.value for part in parts))}"
    return replace(Amount.any_of(parts), numbers=frozenset(), unknown=frozenset([text]))
