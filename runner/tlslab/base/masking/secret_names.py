"""Judges whether a value is a secret, from the name that it stands under and from its own look.

A name that ends in a secret's word, such as DB_PASSWORD, gives any value away. One that only has such a
word, such as CACHE_KEY, does so for a value that looks random.
"""

import re
from functools import lru_cache

from tlslab.base.masking import lazy
from tlslab.base.masking.credentials import MASK, Span, is_secret_name, is_stand_in, is_token

STEMS = ("pass", "pw", "secret", "token", "cred", "key", "auth", "cookie", "sig", "salt", "session", "jwt")
"""Every name that can give a value away has one of these in it, so text with none need not be parsed."""

_KINDS_OF_KEY = (
    "api|app|access|account|admin|auth|client|consumer|deploy|encryption|fernet|hmac|jwt|licen[cs]e|master"
    "|private|secret|security|service|shared|signing|subscription"
)
_SURE_END = lazy.pattern(
    rf"(passw(or)?ds?|passphrase|passcode|secret|token|credential|authorization|({_KINDS_OF_KEY})_?keys?"
    r"|(^|_|db|pg)(pass|pwd?)|(^|_)(cookie|pepper))$"
)
_QUALIFIER = lazy.pattern(
    r"(_(prod|production|dev|development|test|staging|live|local|default|old|new|primary|secondary|value"
    r"|base|fallbacks?|hash|b|hex|str|string|raw|v|\d+))+$"
)
_OF_ANOTHER_THING = lazy.pattern(
    r"(^|_)(is|has|use|no|allow|requires?|show|hide|get|ask|change|reset|forgot|invalid|missing|wrong|err|error"
    r"|msg|max|min|num|total|next|page|continuation|pagination|input|output|start|end|stop)_(?!.*_)"
)
_DESCRIBES_A_SECRET = lazy.pattern(
    r"(^|_)(file(name)?|path|dir|ur[li]|endpoint|type|name|header|backend|class|field|param|prefix|suffix|env|var"
    r"|algo?|algorithm|method|scheme|hashers?|version|format|pattern|regex|re|chars|alphabet|label|template"
    r"|length|size|arn|ref|encoding)s?$|(^|_)(public|pub|primary|foreign|sort|cache|idempotency)_?key"
)
_TELLING_WORD = lazy.pattern(r"passw|secret|token(?!s|iz)|credential|api_?key")
_SESSION = lazy.pattern(r"session_?id$|^x_(.*_)?session$|(^|_)(cookies|tokens)$")
_CREDENTIAL_HEADER = lazy.pattern(r"^(http_)?x_(.*_)?(auth|authentication|key|signature|session(_id)?|jwt)$")
_COOKIE = lazy.pattern(r"(^|http_|set_)cookie$")
_SCHEME = lazy.pattern(
    r"(Bearer|Basic|Token|Digest|OAuth|Negotiate|Api-?Key|JWT|Bot|AWS4-[\w-]+)( +|$)", re.I
)
_PLACEHOLDER = lazy.pattern(
    r"\$?\{\{.*?\}\}|\{%.*?%\}|\$\{.*?\}+|\$\(.*?\)|\{[\w.\[\]'\"()!:]*\}|%(\(\w+\))?[srd]"
)
_NO_SECRET = lazy.pattern(
    r"[\W_]*|.{,2}|[\W\d]{,3}|\W*\d+(\.[\d*]+)+\S*|(?i:true|false|yes|no|on|off|none|null|nil|undefined|str|bool)"
    r"|\$[A-Z_\d]+|%[A-Z_]+%|@[\w.]+@|<[^<>]*>|\[[A-Z]+\]|--?[a-z][a-z-]*|_[a-z_]+|\d+_[a-z_]+\w*"
)
_PLACE = lazy.pattern(
    r"[a-z][a-z\d+.-]*://\S*|[~.]*(/[\w.<>:-]*)+|[A-Z]:\\.*|[\w./-]+\.(pem|key|crt|p12|json|txt|ya?ml|html|py|ini)"
    r"|[a-z_]\w*(\.[a-z_]\w*)+(\.[A-Z][A-Za-z]+|:\w+|\.[a-z]+_[a-z_]+)|(\.[a-z_][a-z_\d]*)+"
)
_REGULAR_EXPRESSION = lazy.pattern(r"\\[wdsbWS]\b|\[\^?\w-\w|\w\|\w+\|\w")
_SENTENCE = lazy.pattern(r"\w[^\d ]* [^\d]*[^\W\d][.:?] *|[A-Z][a-z']*,?( +[^\s\d]+){4,} *")
_LONG_VALUE = lazy.pattern(r"(?![a-z_.]+$|[A-Z_]+$)[\w.+/=-]{12,}")
_LOGIN = lazy.pattern(r"[\w.@-]+:[^\s:/]{4,}")
_CLASS_NAME = lazy.pattern(r"(V\d)([A-Z][a-z]+)+|[A-Z]\w+(Error|Exception|Field|Class)")
_RANDOM = lazy.pattern(r"[A-Za-z]\d+[A-Za-z]+\d|\d{4}|\w[!#$^&]+\w.*\d|\d.*\w[!#$^&]")


@lru_cache(maxsize=10_000)
def _normal(name: str) -> str:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)
    return "_".join(words).lower()


@lru_cache(maxsize=10_000)
def is_sure(name: str) -> bool:
    """True for a name whose value is a secret whatever it looks like."""
    words = _QUALIFIER.sub("", _normal(name))
    is_header = _CREDENTIAL_HEADER.search(words) and not _DESCRIBES_A_SECRET.search(words)
    return bool(is_header or (_SURE_END.search(words) and not _OF_ANOTHER_THING.search(words)))


@lru_cache(maxsize=10_000)
def is_telling(name: str) -> bool:
    """True for a name whose value may be a secret."""
    words = _normal(name)
    has_a_word = is_secret_name(words) or _SESSION.search(words)
    return is_sure(name) or bool(has_a_word and not _DESCRIBES_A_SECRET.search(words))


def secret_parts(name: str, value: str, is_direct: bool = True) -> list[Span]:
    """Return the places in the value that are secret. A header's scheme and a cookie's name are not.

    Without `is_direct` the value is only near the name, as an argument of the call that is assigned to it.
    """
    if not is_telling(name):
        return []
    if _COOKIE.search(_normal(name)) and "=" in value:
        return _cookie_values(value, only_first="set" in name.lower())
    start = scheme.end() if (scheme := _SCHEME.match(value)) else 0
    is_secret = not _is_never_secret(value[start:]) and _is_secret(name, value[start:], is_direct)
    return [(start, len(value))] if is_secret else []


def is_a_name(value: str) -> bool:
    """True for a value such as `password` or `access_token`, which code has as a key or a variable too."""
    return bool(re.fullmatch(r"[A-Za-z]+([_-][A-Za-z]+)?", value)) and is_telling(value)


def _cookie_values(cookies: str, only_first: bool) -> list[Span]:
    pairs = list(re.finditer(r"[^\s;=]=([^;]+)", cookies))[: 1 if only_first else None]
    return [pair.span(1) for pair in pairs if not _is_filled_in_later(pair[1])]


def _is_filled_in_later(value: str) -> bool:
    rest = _PLACEHOLDER.sub("", value).replace(MASK, "")
    return rest != value and not any(map(_looks_random, rest.split()))


def _looks_random(value: str) -> bool:
    is_mixed = len(value) >= 8 and _RANDOM.search(value) and re.search("[A-Za-z]", value)
    return not re.search(r"[\s\\\[]", value.strip()) and bool(is_mixed or is_token(value))


def _is_never_secret(value: str) -> bool:
    """True for a value whose look alone clears it: a switch, a placeholder, a path or a class's name."""
    if _NO_SECRET.fullmatch(value) or is_stand_in(value) or _is_filled_in_later(value):
        return True
    if _PLACE.fullmatch(value) and ("://" in value or not is_token(value)):
        return True
    return bool(_CLASS_NAME.fullmatch(value) and _TELLING_WORD.search(value.lower()))


def _is_secret(name: str, value: str, is_direct: bool) -> bool:
    words = _normal(name)
    if is_direct and is_sure(name):
        return not _is_a_label_or_message(words, value)
    if is_direct and _TELLING_WORD.search(words) and re.fullmatch(r"[A-Za-z]{4,}\d+\S?", value):
        return not _TELLING_WORD.search(value.lower())
    if words in ("key", "keys") and not name.isupper():
        return is_token(value) and " " not in value
    return _looks_random(value) or (is_direct and _is_a_login_or_constant(name, words, value))


def _is_a_login_or_constant(name: str, words: str, value: str) -> bool:
    if words.endswith(("auth", "credentials", "creds")) and _LOGIN.fullmatch(value):
        return True
    is_a_constant = name.isupper() and words.endswith(("_key", "auth", "salt", "credentials"))
    return is_a_constant and bool(_LONG_VALUE.fullmatch(value))


def _is_a_label_or_message(words: str, value: str) -> bool:
    """True for a label, a message or a variable's name, as in `ACCESS_TOKEN = "access_token"`."""
    own = _normal(value)
    if re.fullmatch(r"\$?[A-Za-z_. :-]+", value) and f"_{words}".endswith(f"_{own}"):
        return True
    if re.fullmatch(r"[A-Z_]+|X-[A-Za-z-]+|\$\w+", value) and own.endswith(f"_{words}"):
        return True
    if words.endswith(("token", "cookie")):  # neither has spaces, and a parser's token may be a pattern
        return bool(" " in value.strip() or _REGULAR_EXPRESSION.search(value))
    is_a_label = re.fullmatch(r"[A-Z][a-z]+( [A-Za-z']+)+!?", value) and _TELLING_WORD.search(value.lower())
    return bool(is_a_label or _SENTENCE.fullmatch(value))
