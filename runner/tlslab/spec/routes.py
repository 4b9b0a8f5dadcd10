"""A routes file: what other hosts answer under `--network lab`. It is TOML, or JSON with the same keys.

A recording is read into the text of such a file, so nothing else knows its format.
"""

import base64
import json
import os
import re
import threading
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from tlslab.base.errors import UsageError
from tlslab.base.files import MAX_INPUT_BYTES, head_of, read_utf8, validated
from tlslab.spec.recorded import recorded_secrets
from tlslab.spec.recorded.exchange import HEADER_NAME, MOST_BYTES, NOT_IN_A_HEADER, too_large
from tlslab.spec.route_spellings import canonical

MOST_PORTS = 200
MOST_LEVELS = 100
# A TOML file opens with two brackets at most, and a name follows them.
_JSON = re.compile(r"\s*(\{|\[\s*(\[\s*)?[{\]]|(\[\s*){3})")
_YAML = re.compile(r"""(\s*+(#.*+|%YAML.*+|---))*+\s*+(- |(!!\S+ )?["']?\w+["']?:\s)""")
_OF_A_RECORDING = re.compile(r'"(log|(http_)?interactions|request|recorded)"\s*:')
_HOST = re.compile(r"(?P<name>[\w*.-]+)(:(?P<port>\d{1,5}))?", re.ASCII)
_FRAMING = ("content-length", "transfer-encoding")
_FORMATS = "A routes file is TOML or JSON, a HAR file or a cassette."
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
    chunks: Annotated[list[Any], Field(min_length=1)] | None = None
    interval: Annotated[float, Field(ge=0)] | None = None
    gzip: bool = False
    recorded: str | None = None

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
        if method is not None and not re.fullmatch(r"[A-Za-z_-]+", method):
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
            if not HEADER_NAME.fullmatch(name) or NOT_IN_A_HEADER.search("".join(values)):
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

    @field_validator("chunks")
    @classmethod
    def _are_texts(cls, chunks: list[Any] | None) -> list[str] | None:
        """Make a line of JSON of each chunk that is not a text."""
        cls._can_be_json(chunks)
        return chunks and [chunk if isinstance(chunk, str) else f"{json.dumps(chunk)}\n" for chunk in chunks]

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
        bodies = [key for key in ("body", "body_base64", "chunks") if getattr(self, key) is not None]
        if len(bodies) > 1:
            raise ValueError(f"it has both {bodies[0]} and {bodies[1]}")
        if self.interval is not None and not self.chunks:
            raise ValueError("interval is the time between chunks, and it has none")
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


_parsed: dict[str, list[Route]] = {}
"""By the text of each file that was checked."""
_read: dict[tuple[Path, int], str] = {}
_served: dict[str, set[int]] = {}
_learning = threading.Lock()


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
    """Return the text of a checked routes file. That of a recording has nothing of a request but its URL."""
    text = _text_of(path)
    if (key := (path.absolute(), hash(text))) not in _read:  # each cell of a stage asks
        _read[key] = _converted(text, path)
    return _read[key]


def _converted(text: str, path: Path) -> str:
    document = _document(text, path)
    if (recorded := _recorded(document, path)) is not None:
        document = {"routes": recorded}
    elif isinstance(document, dict) and "recording" in document:
        recorded = _named_recording(document.pop("recording"), path)
        written = (
            [route.model_dump(exclude_unset=True) for route in _checked(document, path)] if document else []
        )
        document = {"routes": written + recorded}
    if recorded and len(text := json.dumps(document)) > MOST_BYTES:
        raise too_large(path)
    _parsed[text] = _checked(document, path)
    return text


def parse_routes(text: str) -> list[Route]:
    if text not in _parsed:
        path = Path("the routes file")
        _parsed[text] = _checked(_document(text, path), path)
    return _parsed[text]


def note_served(text: str, numbers: Collection[int]) -> None:
    """Note which routes a run was given, and learn the secrets of a large recording's among them."""
    if len(text) > recorded_secrets.SEARCHED_AT_ONCE:
        with _learning:  # another run with these answers must wait, before it writes its output
            known, routes = _served.setdefault(text, set()), parse_routes(text)
            recorded_secrets.learn_bodies(routes[number].model_dump() for number in set(numbers) - known)
            known.update(numbers)


def searched_routes(text: str) -> list[Route]:
    """Return the routes whose secrets are known: of a large recording, those of the URLs that were asked."""
    routes = parse_routes(text)
    if len(text) <= recorded_secrets.SEARCHED_AT_ONCE:
        return routes
    urls = [(route.method, route.host, route.recorded) for route in routes]
    asked = {urls[number] for number in _served.get(text, ())}
    kept = [number for number, url in enumerate(urls) if url in asked or not routes[number].recorded]
    note_served(text, kept := kept or [0])
    return [routes[number] for number in kept]


def written_part(text: str) -> str:
    """Return what the user wrote, and so may be shown. Of a recording, that is only the hosts."""
    routes = parse_routes(text)
    return " ".join({route.host for route in routes}) if any(route.recorded for route in routes) else text


def _text_of(path: Path) -> str:
    if head_of(path, 4).startswith((b"PK\3\4", b"\x1f\x8b")):
        raise UsageError(f"{path} is an archive. Unpack it, and name the file that it holds.")
    text = read_utf8(path, limit=MOST_BYTES)
    if len(text) > MAX_INPUT_BYTES and not (_YAML.match(text) or _OF_A_RECORDING.search(text)):
        raise UsageError(f"{path} is larger than the limit of {MAX_INPUT_BYTES // 2**20} MB for such a file")
    return text


def _document(text: str, path: Path) -> Any:
    kind = "JSON" if _JSON.match(text) or (path.suffix == ".json" and "[[" not in text) else "TOML"
    try:
        if _YAML.match(text):
            return _cassette(text, path)
        return json.loads(text) if kind == "JSON" and text.strip() else tomllib.loads(text)
    except RecursionError:
        raise _too_deep(path) from None
    except ValueError as error:
        line = "" if _OF_A_RECORDING.search(text) else _line_named(str(error), text)  # it may hold a secret
        raise UsageError(f"{path} is not valid {kind}: {error}{line}. {_FORMATS}") from None


def _cassette(text: str, path: Path) -> Any:
    from tlslab.spec.recorded import cassette  # PyYAML takes time to import

    if cassette.entries_in(document := cassette.parse_yaml(text, path)) is None:
        raise UsageError(f"{path} is YAML, but no cassette of VCR.py. {_FORMATS}")
    return document


def _recorded(document: Any, path: Path) -> list[dict[str, Any]] | None:
    if isinstance(document, dict) and "routes" in document:
        return None
    from tlslab.spec.recorded.reading import routes_in

    return routes_in(document, path)


def _named_recording(name: object, path: Path) -> list[dict[str, Any]]:
    """Read the recording that a routes file names. It must be near, since a stage may be a stranger's."""
    file = path.parent / str(name)
    if not (os.path.isfile(file) and file.resolve().is_relative_to(path.parent.resolve())):
        raise UsageError(f"{path}: recording must name a file in or below its own folder, not {name!r}")
    if (routes := _recorded(_document(_text_of(file), file), file)) is None:
        raise UsageError(f"{file} is neither a HAR file nor a cassette")
    return routes


def _checked(document: Any, path: Path) -> list[Route]:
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
