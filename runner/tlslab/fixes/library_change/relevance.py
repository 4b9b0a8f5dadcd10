"""Orders the differences between two releases by what a faulty run shows of them."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

from tlslab.analysis.causes import cause_of
from tlslab.analysis.judgement import Judgement
from tlslab.fixes.library_change.helpers import defined_by
from tlslab.fixes.library_change.hunks import FAULTY, FIXED, SIDES, Hunk, dotted_name
from tlslab.fixes.versions.missing_names import missing_in
from tlslab.results.model import Frame

_WORD = re.compile(r"[A-Za-z_]\w+")
_LOOKS_LIKE_CODE = re.compile(r"\w*(?:[A-Za-z\d]_|[a-z][A-Z])\w+|(?<=['`.])\w\w+|\w\w+(?=[(.]\S)")
_PHRASE_WORDS = 4

_CHANGED_LINE = 4.0
_MISSING_NAME = 4.0
_ERRORS_TEXT = 3.0
_RARE_NAME = 2.0
_MAKES_A_PATCH = 1.0
_ON_A_STACK = 1.0
_EACH_CALLER = 0.8
_MOST_WITH_A_NAME = 5
"""A name that more hunks change points at none of them."""


class Clues:
    """The places and the names that a faulty run points at."""

    def __init__(self, run: Judgement) -> None:
        cause = cause_of(run)
        missing = missing_in(run.but(output=cause.text if cause else ""))
        findings = [finding for finding in run.findings if not finding.remark]
        stacks = [cause.stack if cause else [], run.error_stack, *run.hang_stacks]
        self._stacks = [stack for stack in (*stacks, *(finding.stack for finding in findings)) if stack]
        self._patches = [patch.stack for patch in run.timeline or ()]
        said = " ".join([run.error or "", cause.text if cause else "", *(one.text for one in findings)])
        failing = " ".join(stack[-1].code for stack in self._stacks)
        self._names = {*_LOOKS_LIKE_CODE.findall(said), *_WORD.findall(failing)}
        self._phrases = _phrases(run.error or "")
        self._missing = missing and (missing.name or (missing.module or "").rpartition(".")[2])
        self._imported = set(run.modules)
        self._changed_words = cache(_changed_words)

    def is_on_a_stack(self, path: str) -> bool:
        return any(frame.file == path for stack in self._stacks for frame in stack)

    def weight_of_file(self, path: str, contents: Sequence[bytes | None]) -> int:
        """Return 3 for a file that the run points at, 2 if it has a name from the error, 1 if imported."""
        words = [{*_WORD.findall(f"{path} {one.decode('latin-1')}" if one else "")} for one in contents]
        if self.is_on_a_stack(path) or self._missing in words[FAULTY] ^ words[FIXED]:
            return 3
        if self._names & (words[FAULTY] ^ words[FIXED]):
            return 2
        return int(dotted_name(path) in self._imported)

    def weights(self, hunks: Sequence[Hunk]) -> dict[Hunk, float]:
        """Weigh each hunk by the frames in it, and by the words of the error that it adds or removes."""
        named = {hunk: self._changed_words(hunk) & self._names for hunk in hunks}
        counts = Counter(name for names in named.values() for name in names)
        weights = {}
        for hunk in hunks:
            rare = [1 / counts[name] for name in named[hunk] if counts[name] <= _MOST_WITH_A_NAME]
            has_text = self._phrases & (_phrases(hunk.text(FAULTY)) - _phrases(hunk.text(FIXED)))
            weights[hunk] = (
                self._weight_by_frames(hunk)
                + _RARE_NAME * max(rare, default=0)
                + _ERRORS_TEXT * bool(has_text)
                + _MISSING_NAME * self._settles_the_missing_name(hunk)
            )
        return weights

    def _weight_by_frames(self, hunk: Hunk) -> float:
        weights = [0.0]
        for stack in self._stacks:
            for depth, frame in enumerate(reversed(stack)):
                if _is_in_lines(frame, hunk):
                    weights.append(_CHANGED_LINE * _EACH_CALLER**depth)
                elif _is_in_function(frame, hunk):
                    weights.append(_ON_A_STACK * _EACH_CALLER**depth)
        if any(_is_in_lines(frame, hunk) for stack in self._patches for frame in stack):
            weights.append(_MAKES_A_PATCH)
        return max(weights)

    def _settles_the_missing_name(self, hunk: Hunk) -> bool:
        """Check that the fixed release defines the name that the error misses, or takes it as a parameter."""
        if self._missing in defined_by(hunk, FIXED) - defined_by(hunk, FAULTY):
            return True
        function = hunk.parts[FIXED].function
        is_header = function and function.args in hunk.parts[FIXED].nodes
        return bool(is_header and self._missing in self._changed_words(hunk))

    def plainly_on_the_path(self, hunks: Sequence[Hunk]) -> tuple[Hunk, str] | None:
        """Return the hunk that has the line at which the fault showed, or the missing name, and say which."""
        for stack in self._stacks:
            if found := next((hunk for hunk in hunks if _is_in_lines(stack[-1], hunk)), None):
                return found, "has the line at which the fault showed"
        settling = list(filter(self._settles_the_missing_name, hunks))
        return (settling[0], f"has the missing `{self._missing}`") if len(settling) == 1 else None


def _phrases(text: str) -> set[tuple[str, ...]]:
    words = _WORD.findall(text)
    return {tuple(words[at : at + _PHRASE_WORDS]) for at in range(len(words) - _PHRASE_WORDS + 1)}


def _changed_words(hunk: Hunk) -> set[str]:
    """Return the words that only one side has, and the name of a definition that is not inside another."""
    before, after = (set(_WORD.findall(hunk.text(side))) for side in SIDES)
    return (before ^ after) | (set() if hunk.is_inside else defined_by(hunk, FAULTY))


def _is_in_lines(frame: Frame, hunk: Hunk) -> bool:
    return frame.file == hunk.module.name and frame.line in hunk.parts[FAULTY].lines


def _is_in_function(frame: Frame, hunk: Hunk) -> bool:
    function, source = hunk.parts[FAULTY].function, hunk.module.sources[FAULTY]
    return bool(function and source and frame.file == source.name and frame.line in source.lines(function))
