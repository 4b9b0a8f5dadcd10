"""Learns which words and numbers vary between unchanged runs, and hides only those."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache

from tlslab.analysis.behaviour.items import Fields, Item

_WORD = re.compile(r"((?=(?:[a-z\d_+/-]{0,40}[A-Z]){3})[\w+/-]{20,}=*|[\w.+-]+)")
"""Base64 is one word, whatever signs it happens to have."""
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?(e-\d+)?\.?")
_A_NUMBER, _ANY = "<number>", "<any>"
_LONG = 16
"""Random words of this length do not recur by chance."""
_LONG_WORD = re.compile(rf"[\w+/-]{{{_LONG}}}")

Parts = tuple[str, ...]
"""A text as what lies between its words, at the even places, and its words, at the odd ones."""


class Noise:
    def __init__(self, runs: Sequence[Sequence[Item]]) -> None:
        texts: defaultdict[tuple[str, str], list[Counter[str]]]
        texts = defaultdict(lambda: [Counter() for _ in runs])
        for number, run in enumerate(runs):
            for item, count in Counter(run).items():
                for name, value in item.fields:
                    texts[item.group, name][number][value] += count
        varying = {key: found for key, found in texts.items() if any(one != found[0] for one in found)}
        self._fields = {key: _Field(found) for key, found in varying.items()}

    def hidden(self, run: Sequence[Item]) -> list[Item]:
        """Return the items of a run without their noise."""
        repeats = (
            Counter((item.group, *field) for item in run for field in item.fields) if self._fields else {}
        )

        def value_of(group: str, name: str, value: str) -> str:
            field = self._fields.get((group, name))
            return field.hidden(value, repeats[group, name, value] > 1) if field else value

        @cache
        def fields_of(item: Item) -> Fields:
            return tuple((name, value_of(item.group, name, value)) for name, value in item.fields)

        return [Item(item.group, fields_of(item), item.label) for item in run] if self._fields else list(run)


class _Field:
    """The noise in one field, from the values that it had in each run.

    A value's shape is its parts, without its numbers. A shape that some run lacks gives a template, in which
    the words that some run lacks are free. Then a number is free at each place where runs differ in it.
    """

    def __init__(self, runs: Sequence[Counter[str]]) -> None:
        shapes = [Counter(_shape(text) for text in run.elements()) for run in runs]
        self._steady = {shape for shape, count in shapes[0].items() if all(s[shape] == count for s in shapes)}
        self._in_all = set.intersection(*map(set, shapes))
        words = set.intersection(*({word for shape in run for word in _places(shape)} for run in shapes))
        templates = [{_template(shape, words) for shape in run.keys() - self._in_all} for run in shapes]
        seen = Counter(template for run in templates for template in run)
        signs_vary = sum(any(seen[template] == 1 for template in run) for run in templates) > 1
        formless = {one for one in seen if set(one[1::2]) == {_ANY} or (signs_vary and seen[one] < len(runs))}
        self._has_no_form = bool(formless)
        """Some values are noise from end to end, so any shape that is not known may be one of them."""
        self._templates = seen.keys() - formless
        self._free: defaultdict[Parts, set[frozenset[int]]] = defaultdict(set)
        for template in self._templates:
            self._free[template[::2]].add(frozenset(at for at, part in enumerate(template) if part == _ANY))
        self._pattern = cache(self._pattern_of)
        self._samples: defaultdict[Parts, _Samples] = defaultdict(_Samples)
        for run in runs:
            for text, count in run.items():
                self._samples[self._pattern(_shape(text))].add(text, count)
        numbers = [self._numbers(run) for run in runs]
        self._free_numbers = {
            place
            for run in numbers
            for place, values in run.items()
            if any(n[place] != values for n in numbers)
        }

    def _pattern_of(self, shape: Parts) -> Parts:
        if shape in self._steady:
            return shape
        for free in sorted(self._free.get(shape[::2], ()), key=lambda free: (-len(free), sorted(free))):
            if (template := _freed(shape, free)) in self._templates:
                return template
        return (_ANY,) if self._has_no_form and shape not in self._in_all else shape

    def _numbers(self, run: Counter[str]) -> "_Numbers":
        found = _Numbers()
        for text, count in run.items():
            pattern = self._pattern(_shape(text))
            for at, (part, written) in enumerate(zip(pattern, _WORD.split(text), strict=False)):
                if part == _A_NUMBER:
                    found.setdefault((pattern, at), Counter())[written] += count
        return found

    def hidden(self, text: str, is_repeated: bool) -> str:
        pattern = self._pattern(_shape(text))
        if _ANY in pattern and not self._samples[pattern].could_give(text, is_repeated):
            return text
        return "".join(
            written if part == _A_NUMBER and (pattern, at) not in self._free_numbers else part
            for at, (part, written) in enumerate(zip(pattern, _WORD.split(text), strict=False))
        )


@dataclass
class _Samples:
    """What the unchanged runs' values of one pattern have in common."""

    shortest: float = math.inf
    most_spaces: int = 0
    are_unique: bool = True

    def add(self, text: str, count: int) -> None:
        self.shortest = min(self.shortest, len(text))
        self.most_spaces = max(self.most_spaces, text.count(" "))
        self.are_unique &= count == 1

    def could_give(self, text: str, is_repeated: bool) -> bool:
        """Check that a value is like them. A key that was new each time and is now reused is no noise."""
        if self.shortest < _LONG:
            return True
        is_alike = len(text) >= self.shortest / 2 and text.count(" ") <= 2 * self.most_spaces
        return is_alike and not (is_repeated and self.are_unique and _LONG_WORD.search(text))


class _Numbers(dict[tuple[Parts, int], Counter[str]]):
    """The numbers at each place of each pattern, in one run."""

    def __missing__(self, _: object) -> Counter[str]:
        return Counter()


def _shape(text: str) -> Parts:
    return tuple(_A_NUMBER if _NUMBER.fullmatch(part) else part for part in _WORD.split(text))


def _places(shape: Parts) -> list[tuple[int, int, str]]:
    signs = hash(shape[::2])
    return [(signs, at, shape[at]) for at in range(1, len(shape), 2)]


def _template(shape: Parts, words_in_all: Collection[tuple[int, int, str]]) -> Parts:
    return _freed(shape, {place[1] for place in _places(shape) if place not in words_in_all})


def _freed(shape: Parts, free: Collection[int]) -> Parts:
    return tuple(_ANY if at in free else part for at, part in enumerate(shape))
