"""Finds passwords and tokens by their place and their shape: in URLs, headers and a command's arguments."""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from urllib.parse import unquote

Span = tuple[int, int]

MASK = "****"
STAND_IN = "dummy"
URL = re.compile(r"""://[^\s"<>`]+""")
"""A URL from the end of its scheme on."""

_NAME = re.compile(
    r"passw(or)?d|passphrase|secret|token(?!s|iz)|credential|(api|access|private|license)[_-]?key|authorization"
    r"|(?<![a-z])(pass|pwd?|keys?|auth|sig|signature|dsn|pin|cookie|salt|bearer|jwt|pat)(?![a-z])"
)
_NAMES_A_PLACE = re.compile(r"(file|path|dir|url|uri|type|name|header|backend|class)$|^-*no-")
_ISSUED = (
    r"(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|[sr]k_(?:live|test)_|pypi-Ag)[\w-]{16,}"
    r"|A[KS]IA[A-Z\d]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"
)
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.I)
_SHAPES = re.compile(
    rf"\b(?:({_ISSUED})|Bearer +((?=[\w.~+/-]*\d)[\w.~+/-]{{8,}}=*)|Basic +([A-Za-z\d+/]{{4,}}=*))"
    r"|PRIVATE KEY-----((?:[\w+/=\s:,\\]|-(?!-)){40,})"
)
_TEMPLATE = re.compile(r"\$\{\w+\}|^\$[A-Z_]+$|\{[\w.\[\]'\"()]*\}|%(\(\w+\))?s(?![\da-fA-F])|^\*+$")
_USER = re.compile(r"://([^/]*|[^/:@]*:(?!\d*/)[^@]*)@")
_PARAMETER = re.compile(r"[?&;]([\w.%\[\]-]+)=([^&;#')]+)")
_FOLDER = re.compile(r"/([^/?#')]+)")
_BEFORE_A_COMMIT = ("/blob", "/tree", "/commit", "/archive", "/raw")
_REPOSITORY = re.compile(
    r"://([^/]*@)?((www\.|codeload\.)?(github\.com|gitlab\.com|bitbucket\.org|codeberg\.org)"
    r"|raw\.githubusercontent\.com)/(?!api/)[\w.-]+/[\w.-]+"
)
"""The beginning of a URL that is known to name a repository, as owner/name."""
_NAMES_A_REVISION = ("rev", "tag", "branch", "ref", "subdirectory")
_USUAL_FOLDER = re.compile(
    r"\+?simple|pypi|python|api|v\d|packages?|projects|groups|repository|artifactory|_packaging|whl|wheels"
    r"|files|index|root|cpu|cu\d+|t|-|\d{1,5}|\*+|\$\{\w+\}|.*\.(whl|zip|tar\.\w+|tgz|html?|txt)"
)
_ASSIGNMENT = re.compile(
    r"""(?<![^\s=;,&({"'])(-{0,2}[A-Za-z_][\w.-]*)["']?(=|: *)(?!//)(?:"([^"]*)"|'([^']*)'|([^\s;]+))"""
)
_OPTION = re.compile(r"""(?<!\S)(--?[A-Za-z][\w-]*) +(?!-)(?:"([^"]*)"|'([^']*)'|(\S+))""")
_CURL_LOGIN = re.compile(
    r"""\bcurl\b(?:[^\n]|(?<=[\\,])\n){,500}?["'\s](?:-u|--(?:proxy-)?user)["',\s]+[^\s:"']*:([^\s"'\\]+)"""
)
_REDIS_LOGIN = re.compile(r"""\b(?:redis|valkey)-\w+ (?:[^\n;|&]{,300}? )?-a +["']?([^\s"'\\;]+)""")
_SQL_LOGIN = re.compile(
    r"(?i)\b(?:create|alter)\s+(?:role|user)\s[^;]{,200}?\s(?:password|identified\s+by)\s+\\?'([^'\\\n]+)"
)
_IN_A_PRIVATE_KEY = re.compile(r'"(?:[dpqk]|dp|dq|qi)\\?" ?: ?\\?"([\w-]{8,})')
_LOGINS = {
    ("kty", "jwk"): _IN_A_PRIVATE_KEY,
    ("curl",): _CURL_LOGIN,
    ("redis-", "valkey-"): _REDIS_LOGIN,
    ("password", "identified"): _SQL_LOGIN,
}
"""By words of which the text must have one, since most texts have none."""
_IN_A_FRAGMENT = re.compile(r"[#&]([\w.-]+)=([^&;#')]+)")
_JSON_VALUE = re.compile(r"""\[[^\[\]{}]*\]|[^\s,;\[\]{}]*""")
EXPANSION = re.compile(r"""(?<=[=\s"])(\$\(|\$[A-Za-z_]\w*(?![^\s"';&)]))""")
"""Where a shell fills in a variable, or a command's output."""
_AFTER_A_SCHEME = re.compile(r"""(?:(?:Bearer|Basic|Token) +)?([^\s;]+)""", re.I)
_JSON_WORDS = ("null", "true", "false")
_HEADER = re.compile(r"([\w-]+): +(?:(?:Bearer|Basic|Token) +)?(.+)", re.I)
_PAIR = re.compile(r"([\w.-]+)=(.+)", re.S)
SHELL_LINE = ("-c", "-lc", "-ec", "--test", "--drive", "--setup")
_LOGIN_OPTIONS = ("-u", "--user", "-a", "--proxy-user")
_HARMLESS_VARIABLE = re.compile(r"PYTHON.*|GEVENT_.*|LC_.*|LANG|TZ|.*(PATH|_MODULE|_APP|_DIR|_FILE|_ARGS)")


def merged(spans: Iterable[Span]) -> list[Span]:
    """Return the spans in order, with those that touch or overlap joined."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def masked(text: str, spans: Iterable[Span]) -> str:
    parts: list[str] = []
    position = 0
    for start, end in merged(spans):
        parts += [text[position:start], MASK]
        position = end
    return "".join([*parts, text[position:]])


def is_stand_in(value: str) -> bool:
    """Check for a value that the lab itself suggests in the place of a variable's."""
    return bool(re.fullmatch(rf"{STAND_IN}|[a-z][a-z\d+]*://({STAND_IN}\.example|/{STAND_IN})", value))


def without_credentials(text: str) -> str:
    """Mask by place and shape alone. The result never depends on what `secrets` remembers."""
    return masked(text, in_text(text))


def is_secret_name(name: str) -> bool:
    """Check for a variable, an option or a parameter such as DB_PASSWORD, --token or apiKey."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "-", name).lower()
    return bool(_NAME.search(words)) and not _NAMES_A_PLACE.search(words)


def is_token(text: str) -> bool:
    """Check whether the text holds a run of characters that no person would have chosen as a name."""
    for run in re.findall(r"[A-Za-z\d]{12,}", text):
        pieces = re.findall(r"\d+|[A-Z]?[a-z]+|[A-Z]+(?![a-z])", run)
        if len(pieces) >= 5 and len(run) / len(pieces) < 3.6:
            return True
    return bool(_UUID.search(text) or re.search(r"[\da-f]{24}", text))


def in_text(text: str) -> list[Span]:
    spans = []
    for url in URL.finditer(text) if "://" in text else ():
        spans += [(url.start() + start, url.start() + end) for start, end in _in_url(url[0])]
    for found in _SHAPES.finditer(text):
        if not found[3] or _is_login(found[3]):
            spans.append(found.span(found.lastindex or 0))
    lowered = text.lower()
    for words, pattern in _LOGINS.items():
        for login in pattern.finditer(text) if any(word in lowered for word in words) else ():
            spans += [] if _TEMPLATE.fullmatch(login[1]) else [login.span(1)]
    return spans + (list(_in_query(text)) if "?" in text else [])


def _is_login(encoded: str) -> bool:
    try:
        login = base64.b64decode(encoded).decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()


def _in_url(url: str) -> Iterator[Span]:
    user = _USER.match(url)
    if user and user[1] and not _TEMPLATE.search(user[1].split(":", 1)[-1]):
        yield user.span(1)
    for folder in _folders(url):
        is_name = (
            "." in folder[1][-8:] or "@" in folder[1] or url.endswith(_BEFORE_A_COMMIT, 0, folder.start())
        )
        if is_token(folder[1]) and not is_name:
            yield folder.span(1)
    for found in _IN_A_FRAGMENT.finditer(url, url.find("#")) if "#" in url else ():
        if is_secret_name(found[1]) and not _TEMPLATE.search(found[2]):
            yield found.span(2)


def _folders(url: str) -> Iterator[re.Match[str]]:
    known = _REPOSITORY.match(url) or _USER.match(url)
    start = known.end() if known else len("://")
    query = url.find("?", start)
    return _FOLDER.finditer(url, start, len(url) if query < 0 else query)


def _in_query(text: str) -> Iterator[Span]:
    """Find secrets in queries. A server's log and urllib3's errors show one with no host before it."""
    for query in re.finditer(r"""\?[\w.%\[\]-]+[=&][^\s"<>`]+""", text):
        for found in _PARAMETER.finditer(text, *query.span()):
            is_random = is_token(found[2]) and found[1] not in _NAMES_A_REVISION
            if (is_secret_name(found[1]) or is_random) and not _TEMPLATE.search(found[2]):
                yield found.span(2)


def passwords(text: str) -> Iterator[str]:
    """Yield each credential that `in_text` finds, as its owner would type it."""
    for start, end in in_text(text):
        user, colon, password = text[start:end].partition(":")
        is_user = text[end : end + 1] == "@"
        yield from [unquote(password)] if is_user and colon else []
        if not is_user or is_token(user) or (not password and len(user) >= 8):
            yield unquote(user if is_user else text[start:end])


def inside(value: str) -> Iterator[str]:
    """Yield the credentials within a setting: a URL, a connection string, JSON, a list or a key."""
    yield from passwords(value)
    yield from (value[start:end] for start, end in _assigned(value, variables_too=False))
    yield from filter(is_token, re.findall(r"[\w+/=-]+", value) if "://" not in value else ())
    if login := re.fullmatch(r"[\w.@-]+:(?!//)(\S{8,})", value):
        yield login[1]


def names_a_repository(before: str, url: str) -> bool:
    """Check for the URL of a repository, or of a file in a well-known one. `before` ends in its scheme."""
    is_marked = re.search(r"""(git|ssh|\+https?|\bgit["']? *[=:] *["']https?)$""", before)
    # A direct reference names either an archive or a repository.
    is_direct = re.search(r"@ *https?$", before) and not re.search(r"\.(whl|zip|tar|tgz|tbz)\b", url)
    return bool(is_marked or is_direct or _REPOSITORY.match(url) or re.search(r"\.git\b(?![.-])", url))


def package_addresses(url: str) -> Iterator[tuple[str, list[Span]]]:
    """Yield each beginning of a package URL that may end in a token, with the places to hide."""
    start = user.end() if (user := _USER.match(url)) else len("://")
    spans = [folder.span(1) for folder in _folders(url) if not _USUAL_FOLDER.fullmatch(folder[1])]
    spans += [found.span(2) for found in _PARAMETER.finditer(url) if not _TEMPLATE.search(found[2])]
    spans = [(a - start, b - start) for a, b in spans if a > start and "#" not in url[:a]]
    for number, (_, end) in enumerate(spans, 1):
        yield url[start : start + end], spans[:number]


def in_command(words: Sequence[str]) -> list[list[Span]]:
    """Return the places of credentials in each word. A word may be a whole line for a shell."""
    found = []
    for before, word in pairwise(["", *words]):
        options = (one for one in _OPTION.finditer(word) if is_secret_name(one[1]))
        spans = [*_in_word(word, before), *(one.span(one.lastindex or 0) for one in options)]
        found.append([(a, b) for a, b in spans if a < b and not is_stand_in(word[a:b])])
    return found


def _in_word(word: str, before: str) -> list[Span]:
    is_value = before.startswith("-") and "=" not in before and not word.startswith("-")
    if is_value and " " not in before and is_secret_name(before):
        return [(0, len(word))]
    if (header := _HEADER.fullmatch(word)) and is_secret_name(header[1]):
        return [header.span(2)]
    if (pair := _PAIR.fullmatch(word)) and before not in SHELL_LINE and is_secret_name(pair[1]):
        return [pair.span(2)]
    spans = [*in_text(word), *_assigned(word, variables_too=True)]
    if before in SHELL_LINE:
        spans = [(a, b) for a, b in spans if not EXPANSION.match(word, a)]
    if before in _LOGIN_OPTIONS and ":" in word:
        spans.append((word.index(":") + 1, len(word)))
    elif (bare := re.fullmatch(r"(?:--[\w-]+=)?([\w+-]{16,}=*)", word)) and is_token(bare[1]):
        spans.append(bare.span(1))
    return spans


def _assigned(text: str, variables_too: bool) -> Iterator[Span]:
    """Yield the values of NAME=VALUE and "name": "value" that may be secret."""
    position = 0
    while found := _ASSIGNMENT.search(text, position):
        name, value, position = found[1], found[found.lastindex or 0], found.end(2)
        is_labelled = found[2] != ":" or text[found.end(1)] in "\"'"  # unlike auth:app
        is_secret = is_secret_name(name) or (
            variables_too and found[2] == "=" and _may_be_secret(name, value)
        )
        if not (is_labelled and is_secret) or _TEMPLATE.fullmatch(value):
            continue
        if found[5] and text[found.end(1)] == '"' and (exact := _JSON_VALUE.match(text, found.start(5))):
            items = re.compile(r'"([^"]+)"|([^\s",\[\]]+)').finditer(text, *exact.span())
            yield from (item.span(item.lastindex or 0) for item in items if item[0] not in _JSON_WORDS)
        elif found[5]:
            yield from _bare_value(text, found.start(5))
        else:
            yield found.span(found.lastindex or 0)


def _bare_value(text: str, start: int) -> Iterator[Span]:
    """Yield a value less its scheme, and less the quote that closes what it stands in."""
    found = _AFTER_A_SCHEME.match(text, start)
    assert found
    value = found[1].rstrip("".join(quote for quote in "'\"" if text.count(quote, 0, start) % 2))
    if not _TEMPLATE.fullmatch(value):
        yield found.start(1), found.start(1) + len(value)


def _may_be_secret(variable: str, value: str) -> bool:
    is_plain = len(value) < 8 or (value.isalpha() and len(value) <= 12) or "://" in value
    return variable.isupper() and not (is_plain or _HARMLESS_VARIABLE.fullmatch(variable))
