"""Reads the interactions of a cassette, in the layouts of VCR.py's several clients and of Betamax."""

import base64
import contextlib
from pathlib import Path
from typing import Any

import yaml
from yaml.composer import Composer

from tlslab.base.errors import UsageError
from tlslab.spec.recorded.exchange import Exchange, Headers

_NULL = "tag:yaml.org,2002:null"


class _Loader(yaml.CSafeLoader, Composer):
    """The safe loader, for which a `!!python` tag is only data, and a bare value is a text or null."""

    # The composer in C has no limit on depth, and would crash.
    get_single_node = Composer.get_single_node
    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [one for one in resolvers if one[0] == _NULL]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        Composer.__init__(self)

    def as_data(self, _: str, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            return self.construct_mapping(node, deep=True)
        if isinstance(node, yaml.SequenceNode):
            items = self.construct_sequence(node, deep=True)
            return items[0] if "/object/" in node.tag and len(items) == 1 else items  # a call's argument
        assert isinstance(node, yaml.ScalarNode)
        return self.construct_yaml_binary(node) if node.tag.endswith("/bytes") else node.value


_Loader.add_multi_constructor("tag:yaml.org,2002:python/", _Loader.as_data)


def parse_yaml(text: str, path: Path) -> Any:
    """Parse a cassette. An error is told by its line alone, since the parser's words quote the file."""
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, KeyError) as error:
        mark = getattr(error, "problem_mark", None)
        raise UsageError(f"{path} is not valid YAML{f', at line {mark.line + 1}' if mark else ''}") from None


def entries_in(document: Any) -> Any:
    """Return the interactions of a cassette, or None for another document. The first layout is a list."""
    if isinstance(document, dict):
        key = next((key for key in ("interactions", "http_interactions") if key in document), None)
        return (document[key] or []) if key else None
    first = document[0] if isinstance(document, list) and document else None
    return document if isinstance(first, dict) and {"request", "response"} <= first.keys() else None


def exchange_of(entry: Any, _: Path) -> Exchange:
    request, response = entry["request"], entry["response"]
    url = request.get("uri") or "{protocol}://{host}:{port}{path}".format_map(request)
    status = response.get("status_code") or response["status"]
    sent = request.get("body")
    if isinstance(sent, dict) and sent.keys() & {"string", "base64_string"}:
        sent = _body(sent)
    return Exchange(
        method=_text(request["method"]).upper(),
        url=_text(url),
        status=int(status["code"] if isinstance(status, dict) else status),
        headers=_headers(response.get("headers")),
        body=_body(response.get("content", response.get("body"))),
        request_headers=_headers(request.get("headers")),
        request_body=_text(sent) if isinstance(sent, str | bytes) else "",
    )


def _body(given: Any) -> bytes:
    """Read bytes, a text, or a table that has either in `string`, or has `base64_string`."""
    table = given if isinstance(given, dict) else {"string": given}
    if table.get("base64_string"):
        return base64.b64decode(table["base64_string"])
    body = table.get("string") or b""
    if isinstance(body, bytes):
        return body
    with contextlib.suppress(LookupError, UnicodeError):  # Betamax writes "None" for no charset
        return bytes(body.encode(table.get("encoding") or "utf-8"))
    return bytes(body.encode(errors="replace"))


def _text(value: Any) -> str:
    if value is None or isinstance(value, list | dict):
        raise TypeError
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _headers(given: Any) -> Headers:
    """Read a table of values or of lists, a list of pairs, or a list of the lines on the wire."""
    pairs = []
    for item in given.items() if isinstance(given, dict) else given or ():
        name, values = _text(item).partition(":")[::2] if isinstance(item, str | bytes) else item
        listed = values if isinstance(values, list) else [values]
        pairs += [(_text(name), _text(value).strip()) for value in listed if value is not None]
    return pairs
