"""Finds the values that stand under a secret's name in logs, headers and configuration files."""

import re
from collections.abc import Iterator

from tlslab.base.masking import lazy
from tlslab.base.masking.credentials import Span
from tlslab.base.masking.python_literals import secret_literals, tokens_of
from tlslab.base.masking.secret_names import STEMS, is_a_name, is_sure, is_telling, secret_parts

_QUOTED = (
    r"""(?:\\"((?:(?!\\").){,4000})\\"|\\'((?:(?!\\').){,4000})\\'"""
    r"""|"((?:\\.|[^"\\\n]){,4000})"|'((?:\\.|''|[^'\\\n]){,4000})')"""
)
_CLOSE = r"""(?:\\?["'])?"""
_NAME = lazy.pattern(r"(?<![\w.-])(?:(?<=\\)[nrt])?+([\w.-]++)")
_QUOTED_VALUE = lazy.pattern(rf"{_CLOSE}\]?[ \t]*(?::|=>?)[ \t]*(?:\[(?=\S))?[bu]?{_QUOTED}")
_SECOND_OF_A_PAIR = lazy.pattern(rf"""\\?["'], ?[bu]?{_QUOTED}[)\]]""")
_AFTER_A_HEADER = r"(?:[ \t]*+(?::|[-=]>|=(?!=))[ \t]*+|\t++)"
_REST_OF_A_HEADER = lazy.pattern(
    rf"""{_AFTER_A_HEADER}((?:(?<==)"[^"\r\n]*"|(?<==)'|(?!\\+[rn]|\\+["'])[^\r\n"'`]){{1,8000}})"""
)
_WORD_OF_A_HEADER = lazy.pattern(
    rf"""{_AFTER_A_HEADER}((?:Bearer |Token |Basic )?(?:(?!\\+[rn"'])[^\s"'`,]){{1,8000}}+)"""
)
_NEXT_ARGUMENT = lazy.pattern(
    rf"""\\?["'], ?{_QUOTED}|[ \t]+(?:{_QUOTED}|([^\s"'`;<\[(|\\-][^\s"'`;\\\]]*))"""
)
_NO_CODE_BEFORE = lazy.pattern(r"""(?<!lambda)(?<=[\w"'\]]) \Z""")
"""No keyword argument follows a word, but the pairs of a log's line or a connection string do."""
_BARE_VALUE = lazy.pattern(r"""(?:=|: )((?![\[{(<=])(?:(?!\\+[rn"'])[^\s"'`,;&)\]}<>]){1,8000}+)""")
_ELEMENT_TEXT = lazy.pattern(
    r"(?: [^<>]{,200})?(?<!/)>\s*(?:<!\[CDATA\[(.{,4000}?)\]\]>|([^<>]*[^<>\s]))\s*</", re.S
)
_LABEL = lazy.pattern(r"""(?<![A-Za-z])(?:name|key)\\?["']?[ \t]*[:=>][ \t]*\\?["']?\Z""", re.I)
_VALUE_KEY = (
    rf"""(?<![\w-])[vV]alue{_CLOSE}[ \t]*[:=][ \t]*(?:{_QUOTED}|((?![|>&*!])[^\s"'{{\[#,}}][^\s,}}]*))"""
)
_OTHER_KEYS = r"""(?:[ \t]+#.*)?(?:\r?\n[ \t]*(?!value\b|name\b)[#\w].*){,3}?"""
_VALUE_AFTER = lazy.pattern(
    rf"""{_CLOSE},?(?:{_OTHER_KEYS}|(?: [\w:]+="[^"]*")+?)\s*{_CLOSE}{_VALUE_KEY}"""
    r"""|(?:</\w+|"[^<>]{,200})>\s*<\w*-?[vV]alue>([^<]+)<"""
)
_VALUE_BEFORE = lazy.pattern(rf"""{_VALUE_KEY},?\s*["']?\Z""")
_JAR_COOKIE = lazy.pattern(r"<Cookie [^\s=]+=(\S+) for |\bCookie\(version=\d, name='[^']*', value='([^']+)'")
_COOKIE_TABLE = lazy.pattern(r"""(?i:cookies)["']? ?[:=] ?\{([^{}]*)\}""")
_QUOTED_CODE = lazy.pattern(r'`([^`\n]+)`|File "[^"\n]*", line \d+.*\n[ |]+(.*)')
_CODE = lazy.pattern(r"[A-Za-z_][A-Za-z_.]*:?|[\w.]+[(\[].*|[a-z_]\w*(\.\w+)+|\d{,7}|\d+\.\d+\w*")

_SETTING = lazy.pattern(
    r"""(?:["']?[ \t]*[:=][ \t]*)(?:\"{3}(.*?)\"{3}|'{3}(.*?)'{3})"""
    r"""|=(?![\s"'{\[=])((?:(?!;[\w ]+=)[^\s"'])+)"""
    r"""|[ \t]*[:=][ \t]+(?:[&!]\S+ +)?((?![!"#&'*>\[{|])\S+(?: +[^\s#]\S*){0,20})"""
    r"""|["']: *(\d{4,})(?![.\d])|: +[&!]\S+ +["']([^"'\n]*)""",
    re.S,
)
_TO_THE_LINES_END = lazy.pattern(r"\S+(?: +[^\s#;]\S*){0,20}")
_SECRETS_DATA = lazy.pattern(r"(?m)^kind: *Secret\s*\n(?:(?!---).*\n)*?(data|stringData)(?=:)")
_IN_BRACES = lazy.pattern(r"[^,}]*[^,}\s]")
_DIRECTIVE = lazy.pattern(r"""[ \t]+["']?([^\s"';=:]+)["']?;?[ \t]*\r?$""", re.M)
_OPENS_A_BLOCK = lazy.pattern(
    r"""["']?[ \t]*[:=][ \t]*(?:(?:[&!]\S+ +)?([|>][+-]?)|\[)?[ \t]*(?:#.*)?\r?\n"""
)
_ITEM = lazy.pattern(r"""[ \t]*(?:- +)?(?:["']?[\w.-]+["']?: +)?["']?([^\s"'#].*?)["']?,?[ \t]*\r?$""")
_LIST = lazy.pattern(r"""["']?[ \t]*[:=][ \t]*\[([^\[\]\n]*)\]""")
_DEFAULT = lazy.pattern(r""":-?([^\s{}$"']+)\}""")


def in_text(text: str) -> list[Span]:
    """Find secrets in any text. It may quote code, so `token=token` and `password: str` are left alone."""
    spans: list[Span] = []
    done = 0
    for name in _telling_names(text):
        if name.end() >= done and (value := _value_in_text(text, name)):
            spans += (parts := _secret(text, name[1], value))
            done = _resume_at(text, name, value, bool(parts))
    for quote in _QUOTED_CODE.finditer(text):
        at, code = quote.start(quote.lastindex or 0), quote[quote.lastindex or 0]
        literals = secret_literals(tokens_of(code)) if "'" in code or '"' in code else ()
        spans += [(at + start, at + end) for start, end in literals]
    if "ookie" in text:
        spans += [_last_group(found) for found in _JAR_COOKIE.finditer(text)]
        for table in _COOKIE_TABLE.finditer(text):
            for found in re.compile(f": ?{_QUOTED}").finditer(text, *table.span(1)):
                spans += _secret(text, "cookie", _last_group(found))
    return spans


def in_configuration(text: str) -> list[Span]:
    """Find secrets in YAML, TOML, INI, JSON, XML or a shell script, where a value needs no quotes."""
    spans: list[Span] = []
    done = 0
    for name in _telling_names(text):
        if name.end() < done or name[1].lower() == "key":  # data is full of those
            continue
        is_a_block = _OPENS_A_BLOCK.match(text, name.end())
        if not is_a_block and (value := _setting(text, name) or _value_in_text(text, name)):
            spans += (parts := _secret(text, name[1], value))
            done = _resume_at(text, name, value, bool(parts))
        for item, is_direct in _items(text, name):
            spans += _secret(text, name[1], item, is_direct)
    for data in _SECRETS_DATA.finditer(text):
        spans += [span for item, _ in _items(text, data) for span in _secret(text, "secret", item)]
    return spans


def _telling_names(text: str) -> Iterator[re.Match[str]]:
    position = 0
    for line in text.splitlines(keepends=True):
        lowered = line.lower()
        if any(stem in lowered for stem in STEMS):
            names = _NAME.finditer(text, position, position + len(line))
            yield from (name for name in names if len(name[1]) <= 100 and is_telling(name[1]))
        position += len(line)


def _resume_at(text: str, name: re.Match[str], value: Span, is_masked: bool) -> int:
    """Pass over a value that is dealt with, or the names in a long one would each be read to its end."""
    is_long_and_bare = value[1] - value[0] > 1000 and text[value[0] - 1] not in "\"'"
    return value[1] if (is_masked or is_long_and_bare) and value[0] - name.end() < 10 else 0


def _last_group(found: re.Match[str]) -> Span:
    return found.span(found.lastindex or 0)


def _secret(text: str, name: str, value: Span, is_direct: bool = True) -> list[Span]:
    parts = secret_parts(name, text[value[0] : value[1]], is_direct)
    return [(value[0] + start, value[0] + end) for start, end in parts]


def _before(text: str, position: int, most: int = 30) -> str:
    return text[max(0, position - most) : position]


def _value_in_text(text: str, name: re.Match[str]) -> Span | None:
    """Return the place of a name's value, by the first syntax that fits."""
    before, end = _before(text, name.start(1)), name.end()
    if label := _LABEL.search(before):
        return _labelled_value(text, name.start(1) - len(label[0]), end)
    if re.search(r"<(\w+:)?\Z", before) and (found := _ELEMENT_TEXT.match(text, end)):
        return _last_group(found)
    if found := _QUOTED_VALUE.match(text, end):
        return _last_group(found)
    if name[1].startswith("--") and (found := _NEXT_ARGUMENT.match(text, end)):
        return _last_group(found) if _is_an_argument(name[1], before, found) else None
    opening = re.search(r"""(\(|[\[ ]\[)[bu]?\\?["']\Z""", before)
    bracket = opening[1] if opening and (opening[1] == "(" or _is_header(name[1])) else None
    if bracket and (found := _SECOND_OF_A_PAIR.match(text, end)):
        return _last_group(found) if _is_a_pair(name[1], bracket, found) else None
    return _unquoted_value(text, name[1], before, end)


def _is_a_pair(name: str, bracket: str, second: re.Match[str]) -> bool:
    """False where the name and the string after it are only two items of a list, as of fields or headers."""
    value = second[second.lastindex or 0]
    if second[0].endswith("]") and (bracket == "(" or (_is_header(value) and is_telling(value))):
        return False
    return _is_header(name) or not re.fullmatch(r"[a-z_]+|[a-z_]*password\d", value)


def _unquoted_value(text: str, name: str, before: str, end: int) -> Span | None:
    pattern = _REST_OF_A_HEADER if name.lower().endswith(("cookie", "authorization")) else _WORD_OF_A_HEADER
    if _is_header(name) and (found := pattern.match(text, end)):
        if _is_a_headers_value(name, found):
            return found.span(1)
        if found[0].startswith(":"):
            return None
    if (found := _BARE_VALUE.match(text, end)) and not _is_code(name, before, found):
        return None if is_a_name(found[1].rstrip("0123456789")) else found.span(1)
    return None


def _is_an_argument(option: str, before: str, value: re.Match[str]) -> bool:
    """False for the word after an option in a sentence, in a usage line or in the option's declaration."""
    if value[0].startswith((" ", "\t")):
        is_quoted = value[0].endswith(("'", '"'))
        return is_sure(option) and (is_quoted or not _CODE.fullmatch(value[value.lastindex or 0]))
    return is_sure(option) and bool(re.search(r"""(?<!\(["']-)\w\\?["'], ?\\?["']\Z""", before))


def _is_a_headers_value(name: str, value: re.Match[str]) -> bool:
    """False for prose, and for an assignment to a variable such as `cookie` or its annotation."""
    is_spelt_as_a_header = (name.istitle() and "(" not in value[0]) or name.startswith("HTTP_")
    is_a_line = value[0].startswith(":") or is_spelt_as_a_header
    is_a_type_or_call = re.match(r"(str|bytes|Optional|Annotated)\b|[A-Za-z_][\w.]*[(\[]", value[1])
    is_prose = re.fullmatch(r"[a-z]+( [a-z]+)+\W*", value[1])
    return not is_prose and ("-" in name or (is_a_line and not is_a_type_or_call))


def _is_code(name: str, before: str, value: re.Match[str]) -> bool:
    """True for what may be a variable or a call. A plain word is a value where Python could not have it."""
    is_no_argument = name.startswith("--") or bool(_NO_CODE_BEFORE.search(before))
    is_a_word = value[0].startswith("=") and value[1].isalpha() and is_no_argument and is_sure(name)
    return not is_a_word and bool(_CODE.fullmatch(value[1]))


def _is_header(name: str) -> bool:
    is_hyphenated = "-" in name.strip("-") and not name.startswith("-") and "." not in name
    is_of_wsgi = name.startswith(("HTTP_X_", "HTTP_COOKIE", "HTTP_AUTHORIZATION"))
    return is_hyphenated or is_of_wsgi or name.lower() in ("cookie", "authorization", "apikey")


def _labelled_value(text: str, label: int, end: int) -> Span | None:
    """Return the value that goes with `name: API_TOKEN`, after it or before it."""
    if found := _VALUE_AFTER.match(text, end):
        return _last_group(found)
    if text[end : end + 1] in ("'", '"') and (found := _ELEMENT_TEXT.match(text, end + 1)):
        return _last_group(found)
    found = _VALUE_BEFORE.search(text, max(0, label - 500), label)
    return _last_group(found) if found else None


def _setting(text: str, name: re.Match[str]) -> Span | None:
    line = _before(text, name.start(1), 200).rpartition("\n")[2]
    if line.endswith("${") and (found := _DEFAULT.match(text, name.end())):
        return found.span(1)
    if found := _SETTING.match(text, name.end()):
        start, end = _last_group(found)
        is_inline = found.lastindex == 4 and line.count("{") > line.count("}")
        exact = _IN_BRACES.match(text, start, end) if is_inline else None
        if found.lastindex == 3 and not line and not name[1].isupper():  # an INI file's, and no shell's
            exact = _TO_THE_LINES_END.match(text, start)
        return exact.span() if exact else (start, end)
    is_directive = line.strip() in ("", "ENV") and is_sure(name[1])
    return found.span(1) if is_directive and (found := _DIRECTIVE.match(text, name.end())) else None


def _items(text: str, name: re.Match[str]) -> Iterator[tuple[Span, bool]]:
    """Yield the values in a list or a block below the name, each with whether it is the name's own."""
    if found := _LIST.match(text, name.end()):
        for item in re.compile(r"""[^\s"',][^"',]*""").finditer(text, *found.span(1)):
            yield item.span(), False
    elif found := _OPENS_A_BLOCK.match(text, name.end()):
        depth = len(_before(text, name.start(1), 200).rpartition("\n")[2].rstrip("\"'"))
        for line in re.compile(r"( *)(\S.*?)\r?$", re.M).finditer(text, found.end()):
            indent = len(line[1]) + 1 if line[2].startswith("- ") else len(line[1])
            if indent <= depth:
                return
            if found[1]:
                yield line.span(2), True
            elif not line[2].endswith(":") and (entry := _ITEM.match(text, *line.span())):
                is_alone = line.start() == found.end() and entry.start(1) <= line.start(2) + 1
                yield entry.span(1), is_alone and " " not in entry[1]
