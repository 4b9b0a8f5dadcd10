"""uv's settings: `[tool.uv]`, `uv.toml` and its variables, combined in uv's order."""

import os
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Any, Literal

from tlslab.base.errors import UsageError
from tlslab.base.files import validated
from tlslab.spec.requirements import documents
from tlslab.spec.requirements.documents import ToolTable

# ruff: noqa: RUF012

_DAYS_IN = {"w": 7.0, "d": 1.0, "h": 1 / 24, "m": 1 / 1440, "s": 1 / 86400}
_SPAN = re.compile(r"(\d+) *(w(?:eeks?|ks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:ec\w*)?)\b")


class UvIndex(ToolTable):
    name: str = ""
    url: str
    default: bool = False
    explicit: bool = False
    format: str = "simple"
    ignore_error_codes: list[int] = []


class UvSettings(ToolTable):
    """The settings that `[tool.uv]`, uv.toml and the variables may each hold."""

    index: list[UvIndex] = []
    index_url: str | None = None
    extra_index_url: list[str] = []
    index_strategy: Literal["first-index", "unsafe-first-match", "unsafe-best-match"] = "first-index"
    find_links: list[str] = []
    no_index: bool = False
    allow_insecure_host: list[str] = []
    exclude_newer: Any = None
    exclude_newer_package: dict[str, Any] = {}
    resolution: str | None = None
    prerelease: str | None = None
    no_binary: bool = False
    no_binary_package: list[str] = []
    no_build: bool = False
    no_build_package: list[str] = []

    def located(self, folder: Path) -> "UvSettings":
        """Return the settings with every index in `index`, and with paths from the folder as URLs."""
        indexes = [*self.index, *(UvIndex(url=url) for url in self.extra_index_url)]
        indexes += [UvIndex(url=self.index_url, default=True)] if self.index_url else []
        keys = {key: getattr(self, key) for key in self.model_fields_set & UvSettings.model_fields.keys()}
        keys |= {
            "index": [one.model_copy(update={"url": documents.url_of(one.url, folder)}) for one in indexes],
            "find_links": [documents.url_of(link, folder) for link in self.find_links],
        }
        return UvSettings(**keys)


def combined(own: UvSettings, path: Path, is_script: bool) -> UvSettings:
    """Return the settings that uv has for a file with this table. Lists are joined; else the first counts."""
    folder = Path(os.path.abspath(path)).parent
    table = own.located(folder)
    nearby = [table, *_above(folder)] if is_script else [*_in_files(folder / "uv.toml"), table]
    home = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
    layers = [_of_variables(), *nearby, *_in_files(home / "uv/uv.toml", Path("/etc/uv/uv.toml"))]
    keys: dict[str, Any] = {}
    for layer in reversed(layers):
        for key in layer.model_fields_set:
            value = getattr(layer, key)
            keys[key] = value + keys.get(key, []) if isinstance(value, list) else value
    return UvSettings(**keys)


def _in_files(*paths: Path) -> Iterator[UvSettings]:
    for path in filter(os.path.isfile, paths):
        yield validated(path, documents.toml_of(path), UvSettings).located(path.parent)


def _above(start: Path) -> list[UvSettings]:
    """Return the settings of the nearest folder that has any."""
    for folder in (start, *start.parents):
        if found := list(_in_files(folder / "uv.toml")):
            return found
        project = folder / "pyproject.toml"
        tools = documents.toml_of(project).get("tool") if os.path.isfile(project) else None
        if isinstance(tools, dict) and "uv" in tools:
            return [validated(project, tools["uv"], UvSettings).located(folder)]
    return []


def _of_variables() -> UvSettings:
    def indexes(variable: str, **more: bool) -> Iterator[dict[str, Any]]:
        for word in os.environ.get(variable, "").split():
            named = re.fullmatch(r"([\w.-]+)=(.+)", word)
            yield {"name": named[1], "url": named[2], **more} if named else {"url": word, **more}

    keys: dict[str, Any] = {
        "index": [*indexes("UV_DEFAULT_INDEX", default=True), *indexes("UV_INDEX")],
        "extra_index_url": os.environ.get("UV_EXTRA_INDEX_URL", "").split(),
        "index_url": os.environ.get("UV_INDEX_URL"),
        "index_strategy": os.environ.get("UV_INDEX_STRATEGY"),
    }
    given = {key: value for key, value in keys.items() if value}
    return validated(Path("UV_INDEX_STRATEGY"), given, UvSettings).located(Path.cwd())


def moment_of(where: Path, value: object) -> datetime:
    """Read an `exclude-newer`: a moment, a day, which is included, or a span of time back from today."""
    text = str(value).strip()
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return datetime.combine(date.fromisoformat(text) + timedelta(days=1), time(), UTC)
        if re.match(r"\d{4}-", text):
            return datetime.fromisoformat(text.upper()).astimezone(UTC)
        words = re.sub(r"(?<=[a-z])(?=\d)", " ", re.sub(r"^p|t(?=\d)", "", text.lower()))
        if _SPAN.search(words) and not _SPAN.sub("", words).strip(" ,"):
            days = sum(int(count) * _DAYS_IN[unit[0]] for count, unit in _SPAN.findall(words))
            day = (datetime.now(UTC) - timedelta(days=days)).date()
            return datetime.combine(day + timedelta(days=1), time(), UTC)
    except (ValueError, OverflowError):
        pass
    raise UsageError(
        f'{where}: exclude-newer {text!r} is not a date, a timestamp or a span such as "7 days".'
    )
