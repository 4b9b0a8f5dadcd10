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

from tlslab.base import credentials
from tlslab.base.credentials import MASK, Span, is_secret_name, is_token, masked

_DISTINCT = 8
"""A value of this length does not stand inside another word by chance."""
_LONG_PART = 12
_CUT_PART = 4
_SHORTEST_CUT_TEXT = 200
_CUT = re.compile(r"\.\.\.|…|\n\[tlslab: [^\]\n]*\]\n|`\)")
_SWITCH = re.compile(
    r".?|true|false|yes|no|on|off|none|null|debug|info|warn|warning|error|critical", re.I | re.S
)
_WORD_OR_NUMBER = re.compile(
    r"[a-z]{1,12}|[A-Z][a-z]{1,11}|[A-Z]{1,12}|\d{1,7}|\d{1,4}(\.\d{1,4}){1,3}"
    r"|(https?://)?(localhost|127\.0\.0\.1|0\.0\.0\.0)(:\d{1,5})?/?"
)
_NOT_AN_INDEX = ("file", "git", "ssh", "+http", "+https")
_BASE64 = re.compile(r"[\w+/%-]*=*")


@dataclass(frozen=True)
class _Secret:
    value: str
    spellings: tuple[str, ...]
    encodings: tuple[str, ...]
    is_credential: bool
    is_ordinary: bool
    """It could as well be a word or a number of the lab's own, so it is hidden only in a service's text."""

    @property
    def is_distinct(self) -> bool:
        """True if it is hidden even inside a longer word, and where text was cut in the middle of it."""
        return len(self.value) >= _DISTINCT and (self.value.isalpha() or not self.is_ordinary)


_secrets: dict[str, _Secret] = {}
_assignments: dict[tuple[str, str], re.Pattern[str]] = {}
_addresses: dict[str, list[Span]] = {}
_public: set[str] = set()


def remember(value: str) -> None:
    """Hide a password or a token from now on."""
    _add(value, is_credential=True)


def remember_setting(name: str, value: str) -> None:
    """Hide a variable's value from now on. One such as 1 or true is hidden only where it follows its name."""
    if value:
        pattern = (
            rf"""(?<!\w){re.escape(name)}\\?['"]?(?: ?[=:,] ?| )[bu]?\\?['"]?({re.escape(value)})(?!\w)"""
        )
        _assignments[name, value] = re.compile(pattern)
    _add(value.strip(), is_secret_name(name) or is_token(value))
    for line in value.splitlines() if "\n" in value.strip() else ():
        if len(line.strip()) >= _DISTINCT:
            _add(line.strip(), is_credential=False)
    for part in credentials.inside(value):
        remember(part)


def remember_package_urls(text: str) -> None:
    """Hide the credentials of each URL in a requirements file, in a line of one, or in an index's address.

    Any folder of such a URL may be a token, so those that are not usual ones are hidden too.
    """
    for password in credentials.passwords(text):
        remember(password)
    for url in credentials.URL.finditer(text):
        if not text.endswith(_NOT_AN_INDEX, 0, url.start()):
            _addresses.update(credentials.package_addresses(url[0]))
    _redact.cache_clear()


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
        _redact.cache_clear()


def names_of_file(name: str) -> set[str]:
    """Return a file's name as settings and commands spell it: as a path, and as a module."""
    module = name.removesuffix(".py").removesuffix("/__init__").split("/") if name.endswith(".py") else []
    return {name, os.path.basename(name), *(".".join(module[start:]) for start in range(len(module)))}


def forget() -> None:
    for known in (_secrets, _assignments, _addresses, _public):
        known.clear()
    _redact.cache_clear()


def redact(text: str, is_quoted: bool = False) -> str:
    """Mask what was remembered, and the credentials that show by their place, as in a URL.

    Pass `is_quoted` for text that a service wrote, or that may quote it. Short values and plain words
    are masked only there.
    """
    return (_redact if len(text) < 10_000 else _redact.__wrapped__)(text, is_quoted)


def redact_command(words: Sequence[str]) -> list[str]:
    return [redact(masked(*pair)) for pair in zip(words, credentials.in_command(words), strict=True)]


def redact_settings(text: str) -> str:
    """Mask just what was remembered, however short, in a file that is shared for the sake of its secrets."""
    return masked(text, _remembered(text, is_quoted=True))


def redact_configuration(text: str) -> str:
    """Mask the values of keys such as `password` too."""
    return redact(masked(text, credentials.in_configuration(text)))


def redact_file(content: bytes, mask: Callable[[str], str] = redact) -> bytes:
    """Mask a file, and change no other byte of it."""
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


def _add(value: str, is_credential: bool) -> None:
    known = _secrets.get(value)
    is_figure = len(value) < (3 if not value.isdecimal() else 4)
    if not (_SWITCH.fullmatch(value) or (is_figure and not is_credential) or value == MASK):
        is_credential |= bool(known and known.is_credential)
        is_plain = len(value) < _DISTINCT or bool(_WORD_OR_NUMBER.fullmatch(value))
        is_ordinary = len(value) < 6 if is_credential else is_plain
        _secrets[value] = _Secret(value, _spellings(value), _in_base64(value), is_credential, is_ordinary)
    _redact.cache_clear()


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
    """The value as a program may print it, escaped up to twice, in lower case."""
    forms = {twice for once in _escaped(value) for twice in _escaped(once)}
    if len(value) >= _DISTINCT:
        forms |= {_bytes(value).hex(), _bytes(value).decode("latin-1")}
    return tuple(filter(None, {_lower(form) for form in forms}))


def _in_base64(value: str) -> tuple[str, ...]:
    """The characters that the value alone decides, at each of its three places among other bytes."""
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
    return masked(text, credentials.in_text(text) + _remembered(text, is_quoted))


def _remembered(text: str, is_quoted: bool) -> list[Span]:
    spans: list[Span] = []
    lowered = _lower(text)
    cuts = [found.span() for found in _CUT.finditer(text)] if _secrets else []
    if len(text) >= _SHORTEST_CUT_TEXT:
        cuts += [(0, 0), (len(text), len(text))]
    for secret in list(_secrets.values()):
        if (is_quoted or not secret.is_ordinary) and (secret.is_credential or secret.value not in _public):
            spans += _whole(secret, text, lowered)
            if secret.is_distinct:
                spans += _parts(secret, lowered, cuts)
    for (name, _), pattern in list(_assignments.items()) if is_quoted else ():
        spans += [found.span(1) for found in pattern.finditer(text)] if name in text else []
    for address, hidden in list(_addresses.items()):
        for start, end in _places(address, text):
            if not text[end : end + 1].isalnum():
                spans += [(start + first, start + last) for first, last in hidden]
    return spans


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
            yield max(0, start - text[start - 1 : start].isalnum()), rest.end() if rest else end


def _stands_alone(text: str, start: int, end: int) -> bool:
    """False for a part of a longer word or number. An escape such as \\n or %20 ends a word."""
    before, after = text[max(0, start - 3) : start], text[end : end + 2]
    goes_on_from = re.search(r"[^\W_]$", before) and not re.search(r"\\[nrt]$|%\w\w$", before)
    is_in_number = text[start].isdecimal() and (re.search(r"\d\.$", before) or re.match(r"\.\d", after))
    return not (goes_on_from or after[:1].isalnum() or is_in_number)


def _parts(secret: _Secret, text: str, cuts: Sequence[Span]) -> Iterator[Span]:
    """The beginning or the end of a secret, where text was cut. A long part of a credential, anywhere."""
    is_opaque = secret.is_credential and "://" not in secret.value
    least = _LONG_PART if "://" in secret.value else _CUT_PART if is_opaque else _DISTINCT - 2
    befores, afters = {start for start, _ in cuts}, {end for _, end in cuts}
    for form in secret.spellings if cuts or is_opaque else ():
        for start, _ in _places(form[:least], text):
            end = start + _in_common(form, text[start : start + len(form)])
            is_cut = befores.intersection(range(start + least, end + 1))
            if is_cut or (is_opaque and end - start >= _LONG_PART):
                yield start, end
        for _, end in _places(form[-least:], text):
            start = end - _in_common(form[::-1], text[max(0, end - len(form)) : end][::-1])
            is_cut = afters.intersection(range(start, end - least + 1))
            if is_cut or (is_opaque and end - start >= _LONG_PART):
                yield start, end


def _in_common(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071
