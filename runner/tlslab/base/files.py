"""Reading and writing files so that a failure names its cause and loses nothing."""

import os
import tomllib
import uuid
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from tlslab.base import outputs
from tlslab.base.errors import UsageError

MAX_INPUT_BYTES = 2 * 1024 * 1024

Model = TypeVar("Model", bound=BaseModel)


def write_whole(path: Path, content: str | bytes) -> None:
    """Write a file so that it has its old content or its new one, whenever the process dies."""
    data = content if isinstance(content, bytes) else content.encode(errors="backslashreplace")
    if path.exists() and not path.is_file():  # /dev/stdout or a pipe
        path.write_bytes(data)
        return
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}.tlslab-draft")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_input(path: Path, limit: int = MAX_INPUT_BYTES) -> bytes:
    outputs.protect(path)
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > limit:
        raise UsageError(f"{path} is larger than the limit of {limit // 2**20} MB for such a file")
    return data


def read_utf8(path: Path, complaint: str = "{} is not UTF-8", limit: int = MAX_INPUT_BYTES) -> str:
    """Read a file that must be UTF-8, with or without a byte-order mark. `{}` stands for its path."""
    try:
        return read_input(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{complaint.format(path)}. Save it again as UTF-8.") from None


def read_toml(path: Path, model: type[Model]) -> Model:
    try:
        document = tomllib.loads(read_utf8(path, "{} is not UTF-8, as TOML must be"))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    return validated(path, document, model)


def head_of(path: Path, size: int) -> bytes:
    """Return a file's first bytes, or none if it is no regular file or may not be read."""
    # The files of /proc have no size, and reading one may never end.
    if not (os.path.isfile(path) and os.access(path, os.R_OK) and os.path.getsize(path)):
        return b""
    with path.open("rb") as file:
        return file.read(size)


def validated(path: Path, document: Any, model: type[Model]) -> Model:
    version = document.get("format") if isinstance(document, dict) else None
    if isinstance(version, int) and version > 1:
        raise UsageError(f"{path} has format {version}, and this tlslab reads format 1. Upgrade tlslab.")
    try:
        return model.model_validate(document)
    except ValidationError as error:
        problems = [_problem(model, dict(found)) for found in error.errors()[:10]]
        raise UsageError(f"{path} is not valid:\n  " + "\n  ".join(problems)) from None


def _problem(model: type[BaseModel], found: dict[str, Any]) -> str:
    where = ".".join(str(part) for part in found["loc"])
    if found["type"] == "extra_forbidden":
        return f"{where}: unknown key. The keys here are {', '.join(_keys_at(model, found['loc'][:-1]))}"
    message = found["msg"].removeprefix("Value error, ")
    if found["type"] not in ("missing", "value_error"):
        message += f", not {repr(found['input'])[:80]}"
    return f"{where}: {message}" if where else message


def _keys_at(model: type[BaseModel], location: tuple[str | int, ...]) -> list[str]:
    schema = node = model.model_json_schema()
    for part in location:
        node = node.get("properties", {}).get(part) or node.get("items") or node["additionalProperties"]
        node = node.get("anyOf", [node])[0]
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rsplit("/", 1)[1]]
    return list(node["properties"])
