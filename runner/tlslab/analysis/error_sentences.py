"""Puts one error into sentences: its innermost exception, the code on each side, and what became of it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tlslab.analysis.error_identity import error_type
from tlslab.analysis.parties import Parties
from tlslab.base.masking.secrets import redact
from tlslab.base.text import joined
from tlslab.execution.events import Error, OtherSide, Swallowed
from tlslab.results.model import Frame, own_frame

_LONGEST_MESSAGE = 160
_MOST_REPEATING = 4
_QUOTES_A_VALUE = ("ValueError", "AssertionError", "UnicodeDecodeError", "UnicodeEncodeError")
_QUOTES_A_NAME = re.compile(r"(Type|Attribute|Import|ModuleNotFound|Name)Error$")
_QUOTED = re.compile(r"""(?<!\w)[bu]?(['"]).*?(\1(?!\w)|$)""")
_OF_A_MISTAKE = re.compile(r"(Key|Index|Type|Attribute|Name|UnboundLocal|Value|ZeroDivision|Overflow)Error")
_RAISES = re.compile(r"((if|elif|else|except)\b[^#]*?: *)?(raise|assert)\b")


def shortened(text: str) -> str:
    """Return the first line, cut to length. Its secrets are masked first, since half of one would pass."""
    line = redact(text, is_quoted=True).strip().partition("\n")[0].rstrip(". ")
    return line if len(line) <= _LONGEST_MESSAGE else line[:_LONGEST_MESSAGE].rpartition(" ")[0] + " ..."


def short_type(text: str) -> str:
    """Return an exception's class, with its module if the name says nothing alone, as in socket.error."""
    module, _, name = error_type(text).rpartition(".")
    return f"{module}.{name}" if module and name.lower() in ("error", "timeout", "empty", "full") else name


def with_message(text: str) -> str:
    """Return the class and the message, without the values that it quotes: the script may never show them."""
    message = re.sub(r" ?\(_ssl\.c:\d+\)|^<[^<>]* at 0x\w+>: ", "", text.partition(": ")[2])
    if error_type(text) in _QUOTES_A_VALUE:
        message = re.split(r"""[:'"[{=]""", message)[0].strip()
    elif not _QUOTES_A_NAME.search(error_type(text)):
        message = _QUOTED.sub("'...'", message)
    if not message or error_type(text) == "KeyError":
        return short_type(text)
    return f'{short_type(text)} ("{shortened(message)}")'


def _in_function(frame: Frame) -> str:
    if frame.function == "<module>":
        return "" if frame.owner == "script" else " as it was imported"
    return f" in `{frame.function}`" if frame.function.isidentifier() else ""


@dataclass(frozen=True)
class ErrorSentences:
    parties: Parties
    error: Error

    @property
    def innermost(self) -> str:
        return self.error.texts[-1]

    @property
    def origin(self) -> list[Frame]:
        """The stack of the innermost exception. It is empty where Python 2 kept none."""
        if self.error.origin is not None:
            return self.error.origin
        return [] if self.error.chain else self.error.stack

    @property
    def own_line(self) -> Frame | None:
        return own_frame(self.origin) or own_frame(self.error.stack)

    @property
    def is_the_users(self) -> bool:
        """True if the user's own line raised it, or made a mistake that involves no package."""
        if not self.origin or self.origin[-1].owner != "script":
            return False
        if side := self.error.other_side:
            return side.place is not None and side.place.owner == "script"
        is_mistake = _OF_A_MISTAKE.fullmatch(error_type(self.innermost)) or self.error.repeating
        return bool(is_mistake or _RAISES.match(self.origin[-1].code))

    @property
    def may_be_a_packages_value(self) -> bool:
        """True for a value of the wrong type, which another release of a package may have given."""
        return error_type(self.innermost) in ("TypeError", "AttributeError") and not self.error.other_side

    @property
    def sides(self) -> list[Frame]:
        """A frame of each party to the failing call."""
        side = self.error.other_side
        caller = self.parties.caller_in(self.origin) if self.origin else None
        return [*self.origin[-1:], *filter(None, [caller, side.place if side else None])]

    def __iter__(self) -> Iterator[str]:
        if not self.origin:
            yield from self._without_origin()
            return
        side = self.error.other_side
        if self.error.repeating:
            yield self._recursion()
        elif side:
            yield from mismatch(self.parties, self.innermost, self.origin, side)
        else:
            yield self._raised()
        if re.search(r"Want(Read|Write)", error_type(self.innermost)):
            yield "That only asks the caller to wait for the socket and try again, but it was passed on."
        yield from self._outcome()

    def _without_origin(self) -> Iterator[str]:
        if self.error.stack:
            wrapper = f"{self.parties.at(self.error.stack[-1])} raised {short_type(self.error.text)}"
            yield f"The error began as {with_message(self.innermost)}, for which {wrapper}."
            if self.own_line and self.own_line != self.error.stack[-1]:
                yield f"Your code was at {self.own_line}."

    def _raised(self) -> str:
        at, what = self.origin[-1], with_message(self.innermost)
        if self.is_the_users:
            verb = "raises" if _RAISES.match(at.code) else "fails with"
            return f"{at} {verb} {short_type(self.innermost)}{_in_function(at)}."
        if at.owner == "script":
            return f"{what} came out of {at}{_in_function(at)}, with no library's Python code on the way."
        return f"{self.parties.at(at)} raised {what}{_in_function(at)}{self._called_by(self.origin)}."

    def _called_by(self, stack: Sequence[Frame]) -> str:
        caller = self.parties.caller_in(stack) if stack[-1].owner != "script" else None
        if not caller:
            return ""
        verb = "an import" if re.match(r"(from|import) ", caller.code) else "a call"
        return f", during {verb} from {self.parties.at(caller)}"

    def _recursion(self) -> str:
        repeating = self.origin[-self.error.repeating :]
        named = [f"`{frame.function}` in {self.parties.at(frame)}" for frame in repeating[:_MOST_REPEATING]]
        if len(repeating) == 1:
            text = f"{named[0]} calls itself until the stack is full."
        else:
            more = len(repeating) - len(named)
            listed = f"{', '.join(named)} and {more} more" if more else joined(named)
            text = f"{listed} call each other until the stack is full."
        entries = [frame for frame in self.origin[: -len(repeating)] if frame.owner != "stdlib"]
        return f"{text} The first call came from {self.parties.at(entries[-1])}." if entries else text

    def _outcome(self) -> Iterator[str]:
        """Say how the innermost exception became the error, and at which line the user's code was."""
        error, own = self.error, self.own_line
        last, outer = error.stack[-1], short_type(error.text)
        names = dict.fromkeys(map(short_type, reversed(error.texts)))
        # Of the exceptions between, the first is the one that says most.
        between = [name for name in list(names)[1:] if name != outer][:1]
        is_another = bool(error.chain) and self._is_another_failure()
        is_by_the_user = bool(error.chain) and last.owner == "script" and bool(_RAISES.match(last.code))
        is_renamed = len(names) > 1 and not (is_another or is_by_the_user)
        if became := [*between, *[outer] * is_renamed]:
            yield f"That became {' and then '.join(became)}."
        if is_another:
            yield f"While it was being handled, {self.parties.at(last)} failed with {outer}."
        elif is_by_the_user:
            yield f"{self.parties.at(last)} then raised {outer}."
        elif own and own not in self._named_frames():
            yield f"Your code was at {own}."

    def _is_another_failure(self) -> bool:
        """Check that the error is no translation of the one before it, as a failed clean-up is not."""
        is_deliberate = _RAISES.match(self.error.stack[-1].code) and self.error.stack[-1].owner == "script"
        is_mistake = _OF_A_MISTAKE.fullmatch(error_type(self.error.text)) or "Runtime" in error_type(
            self.error.text
        )
        return self.error.chain[0].relation == "context" and bool(is_mistake) and not is_deliberate

    def _named_frames(self) -> list[Frame]:
        if self.error.repeating:
            return self.origin[-self.error.repeating - 1 :]
        return self.origin[-1:] if self.error.other_side else self.sides


def mismatch(parties: Parties, text: str, stack: Sequence[Frame], side: OtherSide) -> Iterator[str]:
    """Say what one side asked of the other, which is not on the stack."""
    asker, kind = parties.at(stack[-1]), short_type(text)
    if not side.place:
        yield f"{asker} imports `{side.name}`, which neither Python nor any installed package provides."
        return
    other = parties.name_of(side.place)
    if side.relation == "called":
        called = f"{asker} calls `{side.name}` of {parties.at(side.place)}"
        yield f"{called} with arguments that do not fit it: {with_message(text)}."
        if side.replaces:
            original = f"`{side.replaces.name}` of {parties.name_of(side.replaces.place)}"
            yield f"That function has been patched in, in place of {original}."
    elif side.relation == "inherited":
        yield f"{asker} derives a class from `{side.name}`, which is no class in {other}: {kind}."
    elif _is_being_imported(side.place, stack):
        yield f"{asker} needs `{side.name}` of {side.place.file}, which is still being imported: {kind}."
    elif removal := _removal(parties, f"{side.holder}.{side.name}"):
        yield f"{asker} needs `{side.holder}.{side.name}`, which {removal}: {kind}."
    elif "for setting new attributes" in text:
        yield f"{asker} sets `{side.name}` of a `{side.holder}`, which {other} does not allow: {kind}."
    else:
        verb = "uses" if kind == "AttributeError" else "imports"
        where = f"your own {side.place.file}" if side.place.owner == "script" else other
        yield f"{asker} {verb} `{side.name}` of `{side.holder}`, which lacks it in {where}: {kind}."


def _removal(parties: Parties, name: str) -> str | None:
    """Say who took the name away, if the timeline of patches shows that."""
    for patch in parties.run.timeline or ():
        if patch.name == name and patch.old and not patch.new:
            if not patch.stack:
                return "a patch had removed"
            own = own_frame(patch.stack)
            return f"{parties.name_of(patch.stack[-1])} had removed" + (
                f" in the patch at {own}" if own else ""
            )
    return None


def _is_being_imported(module: Frame, stack: Sequence[Frame]) -> bool:
    return any(at.file == module.file and at.function == "<module>" for at in stack[1:-1])


def swallowing(parties: Parties, swallowed: Swallowed) -> Iterator[str]:
    """Say what a library caught and went on from."""
    catcher, raiser = swallowed.stack[0], swallowed.stack[-1]
    if swallowed.other_side:
        yield from mismatch(parties, swallowed.text, swallowed.stack, swallowed.other_side)
    else:
        yield f"{parties.at(raiser)} raised {with_message(swallowed.text)}{_in_function(raiser)}."
    yield f"{parties.at(catcher)} swallowed the {short_type(swallowed.text)}, in a handler for any exception."
