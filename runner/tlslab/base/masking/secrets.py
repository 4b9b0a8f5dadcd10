"""Keeps secrets out of all that the lab writes. Every writer passes its text through `redact`.

Code that reads a secret tells this module with one of the `remember` functions. Inside the lab,
text stays exact, so that a mask never changes a verdict or the search.

What is remembered is the process's and not a session's, because an error may be printed after its
session has ended.
"""

import base64
import codecs
import html
import json
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote, quote_plus

from tlslab.base.masking import credentials, lazy, named_values
from tlslab.base.masking.credentials import MASK, Span, is_secret_name, is_stand_in, is_token, masked
from tlslab.base.masking.secret_names import is_a_name, is_sure

_DISTINCT = 8
"""A value of this length does not stand inside another word by chance."""
_SHORTEST_PASSWORD = 6
_MOST_SPELT_OUT = 40
_LONG_PART = 12
_CUT_PART = 4
_SHORTEST_CUT_TEXT = 200
_CUT = lazy.pattern(r"\.\.\.|…|\n\[tlslab: [^\]\n]*\]\n|`\)")
_SWITCH = lazy.pattern(
    r".?|true|false|yes|no|on|off|none|null|debug|info|warn|warning|error|critical", re.I | re.S
)
_WORD_OR_NUMBER = lazy.pattern(
    r"[a-z]{1,12}|[A-Z][a-z]{1,11}|[A-Z]{1,12}|\d{1,7}|\d{1,4}(\.\d{1,4}){1,3}"
    r"|(https?://)?(localhost|127\.0\.0\.1|0\.0\.0\.0)(:\d{1,5})?/?"
)
_WORDS = lazy.pattern(r"[A-Za-z]+([ _.-][A-Za-z]+)*")
_PLACE_OR_NUMBER = lazy.pattern(r"[\w:-]*[./][\w./:-]*|\d+")
_TRACEBACK_LINE = lazy.pattern(r'\s*File ".*", line \d+|\S+:\d+: \w+Warning')
_BASE64 = lazy.pattern(r"[\w+/%-]*=*")


@dataclass(frozen=True)
class _Secret:
    value: str
    spellings: tuple[str, ...]
    encodings: tuple[str, ...]
    is_credential: bool
    is_ordinary: bool
    """It could as well be a word or a number of the lab's own, so it is hidden only in a service's text."""
    is_given: bool = True
    """False for one that the lab came upon in the user's files."""
    variable: str = ""

    @property
    def is_distinct(self) -> bool:
        """True if it is hidden even inside a longer word, and where text was cut in the middle of it."""
        is_long_word = self.value.isalpha() and self.is_given
        return len(self.value) >= _DISTINCT and (is_long_word or not self.is_ordinary)


_secrets: dict[str, _Secret] = {}
_assignments: dict[tuple[str, str], re.Pattern[str]] = {}
_addresses: dict[str, list[Span]] = {}
_verbatim: dict[str, set[str]] = {}
"""Secrets that are known in one spelling only, by their first characters."""
_public: set[str] = set()
_withheld: set[str] = set()
revision = 0
"""Changes with what is remembered, for a cache of masked text."""


def remember(value: str, is_given: bool = True) -> None:
    """Hide a password or a token from now on. Without `is_given`, it comes from one of the user's files."""
    _add(value, True, is_given)


def remember_many(values: Iterable[str]) -> None:
    """Hide the thousands of secrets that a recording may have. Only the first are known in every spelling."""
    for number, value in enumerate(one for one in values if len(one) >= _SHORTEST_PASSWORD):
        if number < _MOST_SPELT_OUT:
            remember(value, is_given=False)
        elif len(value) >= _DISTINCT:
            _verbatim.setdefault(value[:_DISTINCT], set()).add(value)
    _changed()


def remember_setting(name: str, value: str, is_given: bool = True) -> None:
    """Hide a variable's value from now on. One such as 1 or true is hidden only where it follows its name."""
    if is_stand_in(value):
        return
    if value:
        sign = r"""\\?['"]?(?: ?[=:,] ?| )[bu]?\\?['"]?"""
        _assignments[name, value] = re.compile(rf"(?<!\w){re.escape(name)}{sign}({re.escape(value)})(?!\w)")
    is_credential = is_secret_name(name) if is_given else is_sure(name)
    _add(value.strip(), is_credential or is_token(value), is_given, name)
    for line in value.splitlines() if "\n" in value.strip() else ():
        if len(line.strip()) >= _DISTINCT:
            _add(line.strip(), False, is_given)
    for part in credentials.inside(value):
        _add(part, True, is_given, name)


def withhold(lines: Iterable[str]) -> None:
    """Hide these lines of source where a service quotes them, as pytest does, unless it is in a traceback."""
    if new := {line.strip() for line in lines if len(line.strip()) >= _DISTINCT} - _withheld:
        _withheld.update(new)
        _changed()


def remember_package_urls(text: str) -> None:
    """Hide the credentials of each URL in a requirements file, in a line of one, or in an index's address.

    Any folder of such a URL may be a token, so those that are not usual ones are hidden too.
    """
    for password in credentials.passwords(text):
        remember(password)
    for url in credentials.URL.finditer(text):
        before = text[max(0, url.start() - 30) : url.start()]
        if not (before.endswith("file") or credentials.names_a_repository(before, url[0])):
            _addresses.update(credentials.package_addresses(url[0]))
    _changed()


def remember_command(words: Sequence[str]) -> None:
    """Hide the passwords and tokens among a command's arguments, wherever they turn up later."""
    for word, spans in zip(words, credentials.in_command(words), strict=True):
        own = [word[start:end] for start, end in set(spans) - set(credentials.in_text(word))]
        for password in (*own, *credentials.passwords(word)):
            remember(password)


def declare_public(words: Iterable[str]) -> None:
    """Name what reports show in its own right, such as packages and files. A mask would only give it away."""
    if new := set(words) - _public:
        _public.update(new)
        _changed()


def names_of_file(name: str) -> set[str]:
    """Return a file's name as settings and commands spell it: as a path, and as a module."""
    module = name.removesuffix(".py").removesuffix("/__init__").split("/") if name.endswith(".py") else []
    return {name, os.path.basename(name), *(".".join(module[start:]) for start in range(len(module)))}


def _changed() -> None:
    global revision
    revision += 1
    _redact.cache_clear()


def forget() -> None:
    for known in (_secrets, _assignments, _addresses, _verbatim, _public, _withheld):
        known.clear()
    _changed()


def redact(text: str, is_quoted: bool = False) -> str:
    """Mask what was remembered, and the credentials that show by their place or by their name.

    Pass `is_quoted` for text that a service wrote, or that may quote it. Short values and plain words
    are masked only there.
    """
    return (_redact if len(text) < 10_000 else _redact.__wrapped__)(text, is_quoted)


def redact_command(words: Sequence[str]) -> list[str]:
    """Mask a command. What a shell fills in stays, so that a saved command still works."""
    shown = []
    for before, word, spans in zip(["", *words], words, credentials.in_command(words), strict=False):
        text = masked(word, spans)
        parts = credentials.EXPANSION.split(text) if before in credentials.SHELL_LINE else [text]
        shown.append("".join(map(redact, parts)))
    return shown


def redact_given(text: str) -> str:
    """Mask just what the command was given, however short, in a file that is shared for its secrets."""
    given = [secret for secret in list(_secrets.values()) if secret.is_given]
    return masked(text, _values(text, given) + _in_addresses(text))


def in_code(text: str) -> list[Span]:
    """Return the places of remembered values in a file that must go on working."""
    spans = _in_addresses(text) + _in_verbatim(text)
    for secret in _hidden(is_quoted=True):
        if not secret.is_ordinary:
            places = _values(text, [secret]) if secret.is_given else _whole(secret, text, _prepared(text)[0])
            spans += [place for place in places if not _is_own_default(secret, text, place)]
        elif secret.is_credential and len(secret.value) >= _SHORTEST_PASSWORD and not _may_be_code(secret):
            alone = re.finditer(rf"""(?<!\[)(["'])({re.escape(secret.value)})\1(?!:)""", text)
            spans += [found.span(2) for found in alone]
    return spans


def redact_file(content: bytes, mask: Callable[[str], str] = redact) -> bytes:
    """Mask a file, and change no other byte of it. No encoding is guessed from NULs: it may be binary."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell writes a freeze
    encoding, errors = ("utf-16", "replace") if is_wide else ("utf-8", "surrogateescape")
    text = content.decode(encoding, errors)
    hidden = mask(text)
    return content if hidden == text else hidden.encode(encoding, errors)


class Lines:
    """Masks a service's output as it comes. A secret may span two pieces, so only whole lines are given."""

    def __init__(self) -> None:
        self._held = ""

    def add(self, text: str) -> str:
        lines, newline, self._held = (self._held + text).rpartition("\n")
        return redact(lines + newline, is_quoted=True)

    def rest(self) -> str:
        return self.add("\n") if self._held else ""


def _add(value: str, is_credential: bool, is_given: bool, variable: str = "") -> None:
    known = _secrets.get(value)
    is_figure = len(value) < (3 if not value.isdecimal() else 4)
    is_harmless = _SWITCH.fullmatch(value) or (is_figure and not is_credential) or value == MASK
    if not (is_harmless or is_stand_in(value) or (not is_given and _is_a_common_name(value))):
        is_credential |= bool(known and known.is_credential)
        is_given |= bool(known and known.is_given)
        variable = variable or (known.variable if known else "")
        is_ordinary = _is_ordinary(value, is_credential, is_given, variable)
        forms = _spellings(value), _in_base64(value)
        _secrets[value] = _Secret(value, *forms, is_credential, is_ordinary, is_given, variable)
    _changed()


def _is_a_common_name(value: str) -> bool:
    """True for a password such as `password` or `access_token`. Masking it would hide code, and tell it."""
    return is_a_name(value) and bool(re.fullmatch(r"(?i)(.*[_-])?(pass(word)?|secret|token|key)", value))


def _is_ordinary(value: str, is_credential: bool, is_given: bool, variable: str) -> bool:
    is_short_or_literal = len(value) <= _LONG_PART or not variable
    if not is_given and _WORDS.fullmatch(value) and is_short_or_literal and not is_token(value):
        return True  # as `postgres` is, in many a developer's .env
    if is_credential:
        return len(value) < _SHORTEST_PASSWORD
    return len(value) < _DISTINCT or bool(_WORD_OR_NUMBER.fullmatch(value))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _escaped(text: str) -> set[str]:
    data = _bytes(text)
    return {
        text,
        *(quote(data), quote(data, safe=""), quote(data, safe="!#$%&'()*+,/:;=?@[]~"), quote_plus(data)),
        *(repr(text)[1:-1], ascii(text)[1:-1], repr(data)[2:-1], repr(f'{text}"')[1:-2]),
        *(json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]),
        *(html.escape(text), html.escape(text, quote=False), text.replace("/", "\\/")),
        *(shlex.quote(f" {text}")[2:-1], " ".join(text.split())),
    }


def _spellings(value: str) -> tuple[str, ...]:
    """Return the value as a program may print it, escaped up to twice, in lower case."""
    forms = {twice for once in _escaped(value) for twice in _escaped(once)}
    if len(value) >= _DISTINCT:
        forms |= {_bytes(value).hex(), _bytes(value).decode("latin-1")}
    return tuple(filter(None, {_lower(form) for form in forms}))


def _in_base64(value: str) -> tuple[str, ...]:
    """Return the base64 characters that the value alone decides, at each of its three alignments."""
    data, forms = _bytes(value), set()
    for before in range(3):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            whole = encode(bytes(before) + data).decode()
            forms.add(whole[(before * 4 + 2) // 3 : (before + len(data)) * 4 // 3])
    return tuple(form for form in forms if len(form) >= _DISTINCT - 1)


def _lower(text: str) -> str:
    """Lower the case and keep every position. One letter would become two."""
    return text.replace("\u0130", "i").lower()


@lru_cache(maxsize=50_000)
def _redact(text: str, is_quoted: bool) -> str:
    spans = [*credentials.in_text(text), *named_values.in_text(text), *_in_addresses(text)]
    spans += _values(text, _hidden(is_quoted)) + _in_verbatim(text)
    if is_quoted:
        spans += _withheld_lines(text) if _withheld else ()
        for (name, _), pattern in list(_assignments.items()):
            spans += [found.span(1) for found in pattern.finditer(text)] if name in text else []
    return masked(text, spans)


def _hidden(is_quoted: bool) -> list[_Secret]:
    known = (secret for secret in list(_secrets.values()) if is_quoted or not secret.is_ordinary)
    return [secret for secret in known if not _is_public(secret)]


def _is_public(secret: _Secret) -> bool:
    """True for a setting that names a file, a package or something in one."""
    if secret.is_credential and (secret.is_given or not secret.is_ordinary):
        return False
    path = re.fullmatch(r"(\w+)(\.\w+)+[.:][A-Z]\w+", secret.value)
    return secret.value in _public or bool(path and path[1] in _public)


def _may_be_code(secret: _Secret) -> bool:
    """True for a literal that is a word or an identifier. The same one elsewhere is likely no secret."""
    return not secret.variable and ("_" in secret.value or bool(_WORD_OR_NUMBER.fullmatch(secret.value)))


def _is_own_default(secret: _Secret, text: str, place: Span) -> bool:
    """True where code gives a variable the address, path or number that an env file only repeats."""
    if secret.is_given or secret.is_credential or not _PLACE_OR_NUMBER.fullmatch(secret.value):
        return False
    before = text[max(0, place[0] - 100) : place[0]]
    return bool(secret.variable) and secret.variable.lower() in before.lower()


def _values(text: str, known: Sequence[_Secret]) -> list[Span]:
    spans: list[Span] = []
    lowered, cuts = _prepared(text) if known else ("", [])
    for secret in known:
        spans += _whole(secret, text, lowered)
        if secret.is_distinct:
            spans += _parts(secret, lowered, cuts)
    return spans


@lru_cache(maxsize=1)
def _prepared(text: str) -> tuple[str, list[Span]]:
    """Return the text in lower case, and the places at which it was cut."""
    ends = [(0, 0), (len(text), len(text))] if len(text) >= _SHORTEST_CUT_TEXT else []
    return _lower(text), [*(found.span() for found in _CUT.finditer(text)), *ends]


def _in_addresses(text: str) -> list[Span]:
    spans: list[Span] = []
    for address, hidden in list(_addresses.items()):
        for start, end in _places(address, text):
            if not text[end : end + 1].isalnum():
                spans += [(start + first, start + last) for first, last in hidden]
    return spans


def _in_verbatim(text: str) -> list[Span]:
    starts = [at for at in range(len(text) if _verbatim else 0) if text[at : at + _DISTINCT] in _verbatim]
    known = ((at, value) for at in starts for value in _verbatim[text[at : at + _DISTINCT]])
    return [(at, at + len(value)) for at, value in known if text.startswith(value, at)]


def _withheld_lines(text: str) -> Iterator[Span]:
    above = ""
    for line in re.finditer(r"(?m)^[ \t>|-]*(?:\d+[ \t:|│]+)?(.*\S)", text):
        if line[1] in _withheld and not _TRACEBACK_LINE.match(above):
            yield line.span(1)
        above = line[0]


def _places(part: str, text: str) -> Iterator[Span]:
    start = text.find(part)
    while start >= 0:
        yield start, start + len(part)
        start = text.find(part, start + len(part))


def _whole(secret: _Secret, text: str, lowered: str) -> Iterator[Span]:
    for spelling in secret.spellings:
        for start, end in _places(spelling, lowered):
            if secret.is_distinct or _stands_alone(text, start, end):
                yield start, end
    for encoding in secret.encodings:
        for start, end in _places(encoding, text):
            rest = _BASE64.match(text, end, end + 4)
            shares_a_character = start > 0 and text[start - 1].isalnum()
            yield start - 1 if shares_a_character else start, rest.end() if rest else end


def _stands_alone(text: str, start: int, end: int) -> bool:
    """False for a part of a longer word or number. An escape such as \\n or %20 ends a word."""
    before, after = text[max(0, start - 3) : start], text[end : end + 2]
    goes_on_from = re.search(r"[^\W_]$", before) and not re.search(r"\\[nrt]$|%\w\w$", before)
    is_in_number = text[start].isdecimal() and (re.search(r"\d\.$", before) or re.match(r"\.\d", after))
    return not (goes_on_from or after[:1].isalnum() or is_in_number)


def _parts(secret: _Secret, text: str, cuts: Sequence[Span]) -> Iterator[Span]:
    """Yield a secret's beginning or end where text was cut, and a credential's long part anywhere."""
    is_opaque = secret.is_credential and "://" not in secret.value
    least = _LONG_PART if "://" in secret.value else _CUT_PART if is_opaque else _DISTINCT - 2
    befores, afters = {start for start, _ in cuts}, {end for _, end in cuts}
    for form in secret.spellings if cuts or is_opaque else ():
        for (start, end), is_cut in _ends_of(form, text, least, befores, afters):
            if is_cut or (is_opaque and end - start >= _LONG_PART):
                yield start, end


def _ends_of(
    form: str, text: str, least: int, befores: set[int], afters: set[int]
) -> Iterator[tuple[Span, bool]]:
    """Yield each run of a form's first or last characters, and whether it meets a cut."""
    for start, _ in _places(form[:least], text):
        end = start + _in_common(form, text[start : start + len(form)])
        yield (start, end), not befores.isdisjoint(range(start + least, end + 1))
    for _, end in _places(form[-least:], text):
        start = end - _in_common(form[::-1], text[max(0, end - len(form)) : end][::-1])
        yield (start, end), not afters.isdisjoint(range(start, end - least + 1))


def _in_common(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071
