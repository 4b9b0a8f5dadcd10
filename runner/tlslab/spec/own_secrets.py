"""Learns the secrets in the user's own files, so that they are masked wherever a run prints them."""

import io
import itertools
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tlslab.base.files import head_of
from tlslab.base.masking import credentials, named_values, secrets
from tlslab.base.masking.python_literals import secret_literals, tokens_of
from tlslab.base.masking.secret_names import STEMS, secret_parts
from tlslab.base.text import decoded
from tlslab.spec.file_kinds import holds_settings, is_configuration, is_env_file, is_tools_folder

MOST_ENTRIES = 20_000
MOST_BYTES = 4 * 1024 * 1024
MOST_LITERALS = 300
"""The files nearest the top are read first, until one of these is reached. Env files do not count."""
_LARGEST_FILE = 256 * 1024
_SHORTEST_LITERAL = 6
_SHORTEST_PHRASE = 16
_EXAMPLE = re.compile(r"(?i)example|sample|template|\.dist$|\.tpl$")
_LINES_OF_A_VALUE = 4
_MAY_HOLD_A_LITERAL = re.compile(r"""["'(\[{\\]""")
_STEM = re.compile("|".join(STEMS))
_A_FORMAT = re.compile(
    r"(application|audio|image|multipart|text|video)/(json|xml|html|plain|csv|pdf|png|jpeg|form-data|octet-stream"
    r"|x-www-form-urlencoded)(; ?charset=[\w-]+)?|(?i:utf-?\d+(-sig|-?[bl]e)?|iso-?8859-\d+|windows-\d+)"
    r"|(%\(\w+\)[-\d.]*[sdfr]|%[A-Za-z]|\{\w+(:[^{}]*)?\}|[ TZ:,./|()\[\]-])++"
)
"""A media type, an encoding, or a format for logs or dates. It tells nothing, and code breaks without it."""
_ENTRY = re.compile(r"""\s*(?:(?:export|set)\s+)?([\w.-]+)\s*[=:]\s*["']?(.*?)["']?\s*$""")


def learn(roots: Sequence[Path], beside: Sequence[Path], typed: str) -> None:
    """Read the files at or below the roots, and the env files in and above the folders `beside`.

    A mere setting stays readable if the `typed` command or a file's name has it, since reports show those.
    """
    above = (path for folder in beside for place in _up_to_the_top(folder) for path in _listing(place))
    files = list(itertools.islice(_files(roots), MOST_ENTRIES))
    texts = dict(_texts(files))
    env_files = [path for path in dict.fromkeys([*above, *files]) if is_env_file(path.name)]
    env_files += [path for path, text in texts.items() if not path.suffix and holds_settings(text)]
    values = [value for path in env_files for value in _learn_variables(path)]
    if values:
        _declare_public(values, typed, files)
    literals = (value for path, text in texts.items() for value in _literals(path, text))
    for value in itertools.islice(_distinct(literals), MOST_LITERALS):
        secrets.remember(value, is_given=False)


def _declare_public(values: Sequence[str], typed: str, files: Sequence[Path]) -> None:
    shown = "\0".join([typed, *(str(path).removeprefix(os.getcwd()) for path in files)])
    secrets.declare_public(value for value in values if value.removeprefix("./") in shown)
    secrets.declare_public(filter(_A_FORMAT.fullmatch, values))


def variables_in(path: Path) -> dict[str, str]:
    """Read an env file as far as it can be read. The lab does not use it, so no line is a mistake."""
    from dotenv.parser import parse_stream

    found = {}
    for entry in parse_stream(io.StringIO(_text(path).replace("\0", ""))):
        if entry.key and entry.value:
            found[entry.key] = entry.value
        elif entry.error:
            lines = filter(None, map(_ENTRY.match, entry.original.string.splitlines()))
            found |= {line[1]: line[2] for line in lines}
    return found


def _learn_variables(path: Path) -> Iterator[str]:
    """Remember an env file's values, and yield those that are mere settings."""
    for name, value in variables_in(path).items():
        is_secret = bool(secret_parts(name, value))
        if is_secret or not _EXAMPLE.search(path.name):
            secrets.remember_setting(name, value, is_given=False)
            yield from [] if is_secret else [value]


def _up_to_the_top(folder: Path) -> list[Path]:
    """Return the folder and, in a repository, those above it. python-dotenv looks there too."""
    places = [folder, *folder.parents]
    top = next((at for at, place in enumerate(places) if os.path.exists(place / ".git")), 0)
    return places[: top + 1]


def _listing(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if os.access(folder, os.R_OK | os.X_OK) else []


def _files(roots: Iterable[Path]) -> Iterator[Path]:
    """Yield each path at or below the roots, the nearest first."""
    pending, seen = deque(roots), set()
    while pending:
        yield (path := pending.popleft())
        if os.path.isdir(path) and (real := path.resolve()) not in seen:
            seen.add(real)
            pending += (child for child in _listing(path) if not is_tools_folder(child))


def _text(path: Path) -> str:
    return re.sub(r"\r\n?", "\n", decoded(head_of(path, _LARGEST_FILE)))


def _texts(files: Iterable[Path]) -> Iterator[tuple[Path, str]]:
    left = MOST_BYTES
    for path in files:
        if left > 0 and (path.suffix == ".py" or is_configuration(path.name) or not path.suffix):
            left -= len(text := _text(path))
            yield path, text


def _literals(path: Path, text: str) -> Iterator[str]:
    if path.suffix == ".py":
        for part in _parts_to_parse(text):
            yield from (part[start:end] for start, end in secret_literals(tokens_of(part)))
    elif is_configuration(path.name):
        yield from (text[start:end] for start, end in named_values.in_configuration(text))
    if "@" in text and "\0" not in text:
        logins = re.findall(r"://[^\s/:@\"']*:[^\s/@\"']+@", text)
        yield from (password for login in logins for password in credentials.passwords(login))


def _parts_to_parse(source: str) -> Iterator[str]:
    """Yield the runs of lines that may name a secret. Parsing all of a large project would take seconds."""
    lines, start, end = source.split("\n"), 0, 0
    for number, line in enumerate(lines):
        if not (_MAY_HOLD_A_LITERAL.search(line) and _STEM.search(line.lower())):
            continue
        if number > end:
            yield "\n".join(lines[start:end])
            start = number
        is_open = line.rstrip().endswith(("(", "[", "{", ",", "\\"))
        end = max(end, number + (_LINES_OF_A_VALUE if is_open else 1))
    yield "\n".join(lines[start:end])


def _distinct(values: Iterable[str]) -> Iterator[str]:
    seen = set()
    for value in values:
        least = _SHORTEST_PHRASE if " " in value else _SHORTEST_LITERAL
        if len(value) >= least and value not in seen:
            seen.add(value)
            yield value
