"""A routes file: what other hosts answer under `--network lab`. It is TOML, or JSON with the same keys."""

import base64
import json
import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from tlslab.base.errors import UsageError
from tlslab.base.files import read_utf8, validated
from tlslab.spec.route_spellings import canonical

MOST_PORTS = 200
MOST_LEVELS = 100
# A TOML file opens with two brackets at most, and a name follows them.
_JSON = re.compile(r"\s*(\{|\[\s*(\[\s*)?[{\]]|(\[\s*){3})")
_HOST = re.compile(r"(?P<name>[\w*.-]+)(:(?P<port>\d{1,5}))?", re.ASCII)
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_FRAMING = ("content-length", "transfer-encoding")
_EXAMPLE = 'A route is a [[routes]] table, such as: host = "api.example", path = "/v1/*", status = 200'

_Text = str | int | float


class Route(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)

    host: str = "*"
    path: str = "*"
    method: str | None = None
    query: dict[str, Any] = {}
    times: Annotated[int, Field(ge=1)] | None = None
    status: Annotated[int, Field(ge=200, le=599)] = 200
    headers: dict[str, Any] = {}
    body: Any = None
    body_base64: str | None = None
    delay: Annotated[float, Field(ge=0)] | None = None

    @field_validator("host")
    @classmethod
    def _is_a_name(cls, host: str) -> str:
        if not (match := _HOST.fullmatch(host)):
            raise ValueError(f"{host!r} is not a host. Write it in ASCII, as api.example or *.example:8443")
        name = match["name"].lower().removesuffix(".")
        if name == "localhost" or re.fullmatch(r"[\d.]+", name):
            raise ValueError(f"{name} does not lead to the lab's server: only other hosts' names do")
        if match["port"] and not 0 < int(match["port"]) < 65536:
            raise ValueError(f"{match['port']} is not a port")
        return f"{name}:{int(match['port'])}" if match["port"] else name

    @field_validator("path")
    @classmethod
    def _is_a_path(cls, path: str) -> str:
        if not path.startswith(("/", "*")):
            raise ValueError(f"{path!r} must begin with / or *")
        if "/.*" in path or path.endswith("$"):
            raise ValueError(f"{path!r} looks like a regular expression. A * alone stands for any text")
        return path

    @field_validator("method")
    @classmethod
    def _is_a_method(cls, method: str | None) -> str | None:
        if method is not None and not re.fullmatch(r"[A-Za-z-]+", method):
            raise ValueError(f"{method!r} is not one method, such as GET. Leave it out to match them all")
        return method and method.upper()

    @field_validator("query")
    @classmethod
    def _has_texts(cls, query: dict[str, Any]) -> dict[str, str]:
        return {name: _text(name, value) for name, value in query.items()}

    @field_validator("headers")
    @classmethod
    def _are_headers(cls, headers: dict[str, Any]) -> dict[str, list[str]]:
        checked = {}
        for name, given in headers.items():
            values = [_text(name, value) for value in (given if isinstance(given, list) else [given])]
            if not _TOKEN.fullmatch(name) or re.search(r"[\0-\x08\n-\x1f\x7f\ud800-\udfff]", "".join(values)):
                raise ValueError(f"{name!r} cannot be sent: a header is a name, and one line of text")
            checked[name] = values
        return checked

    @field_validator("body")
    @classmethod
    def _can_be_json(cls, body: Any) -> Any:
        try:
            json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
        except (TypeError, ValueError) as error:
            raise ValueError(f"it cannot be sent as JSON ({error}). Put such a value in quotes") from None
        return body

    @field_validator("body_base64")
    @classmethod
    def _is_base64(cls, text: str | None) -> str | None:
        try:
            base64.b64decode("".join((text or "").split()), validate=True)
        except ValueError:
            raise ValueError("it is not base64") from None
        return text

    @model_validator(mode="after")
    def _has_one_body(self) -> Self:
        if self.body is not None and self.body_base64 is not None:
            raise ValueError("it has both body and body_base64")
        framing = [name for name in self.headers if name.lower() in _FRAMING]
        if framing and self.method != "HEAD":
            raise ValueError(f'the server sets {framing[0]}. Only a route with method = "HEAD" may give it')
        return self

    @property
    def port(self) -> int | None:
        return int(port) if (port := self.host.partition(":")[2]) else None


class _RoutesFile(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)

    routes: list[Route]


def _text(name: str, value: object) -> str:
    if not isinstance(value, _Text):
        raise ValueError(f"{name} must be a text or a number")
    return value if isinstance(value, str) else json.dumps(value)


def _line_named(error: str, text: str) -> str:
    """Quote the line that a parser's error names, so that an invisible character shows."""
    named = re.search(r"line (\d+)", error)
    lines = text.split("\n")[int(named[1]) - 1 :] if named else []
    return f", in {lines[0].strip()[:60]!r}" if lines else ""


def _depth(document: Any) -> int:
    depth, level = 0, [document]
    while nested := [one for one in level if isinstance(one, list | dict)]:
        level = [value for one in nested for value in (one.values() if isinstance(one, dict) else one)]
        depth += 1
    return depth


def _too_deep(path: Path) -> UsageError:
    return UsageError(
        f"{path} nests lists and tables more deeply than the limit of {MOST_LEVELS} levels. "
        "Give such a body as text."
    )


def read_routes(path: Path) -> str:
    text = read_utf8(path)
    parse_routes(text, path)
    return text


@cache
def parse_routes(text: str, path: Path = Path("the routes file")) -> list[Route]:
    kind = "JSON" if _JSON.match(text) or (path.suffix == ".json" and "[[" not in text) else "TOML"
    try:
        document = json.loads(text) if kind == "JSON" and text.strip() else tomllib.loads(text)
    except RecursionError:
        raise _too_deep(path) from None
    except ValueError as error:
        said = f"{error}{_line_named(str(error), text)}"
        raise UsageError(f"{path} is not valid {kind}: {said}. A routes file is TOML or JSON.") from None
    if _depth(document) > MOST_LEVELS:
        raise _too_deep(path)
    try:
        document = canonical(document)
    except ValueError as error:
        raise UsageError(f"{path} is not valid: {error}") from None
    if not document["routes"]:
        raise UsageError(f"{path} has no routes. {_EXAMPLE}")
    routes = validated(path, document, _RoutesFile).routes
    if len({route.port for route in routes}) > MOST_PORTS:
        raise UsageError(f"{path} names more than {MOST_PORTS} ports")
    return routes
