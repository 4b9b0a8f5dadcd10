"""A service's variables, from --env, --env-file or a stage's `env`. Every value is kept secret."""

import io
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from tlslab.base.errors import UsageError
from tlslab.base.files import read_utf8
from tlslab.base.masking import secrets
from tlslab.spec.compose_dialect import compare_with_compose

Settings = tuple[tuple[str, str], ...]

VARIABLE_NAME = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)
_MAX_BYTES = 128 * 1024 - 1  # Linux starts no program with a longer NAME=VALUE


def read_settings(
    env: Sequence[str], files: Sequence[Path], warn: Callable[[str], None] = lambda _: None
) -> Settings:
    """Read the files in order, and then each NAME[=VALUE]. The last value of a name stands.

    A NAME alone has the value of the user's own variable. No message quotes a line, which may be secret.
    """
    found: dict[str, str] = {}
    of_files = (_entries(path, found, warn) for path in files)
    for where, name, value in itertools.chain(*of_files, _options(env)):
        if not VARIABLE_NAME.fullmatch(name):
            raise UsageError(f"{where} should be NAME=VALUE, with a name such as API_KEY.")
        if value is None and (value := os.environ.get(name)) is None:
            shown = "it names a variable that" if name != name.upper() else name
            raise UsageError(f"{where} has no value, and {shown} is not set here. Export it, or add =VALUE.")
        secrets.remember_setting(name, value)
        if name.startswith("TLSLAB_"):
            raise UsageError(f"{where} sets {name}. Names that begin with TLSLAB_ are the lab's own.")
        if "\0" in value or len(f"{name}={value}".encode(errors="surrogateescape")) > _MAX_BYTES:
            raise UsageError(f"{where}: a variable cannot hold a NUL character, or more than 128 KB.")
        found[name] = value
    return tuple(found.items())


def inherited(names: Iterable[str]) -> Settings:
    """Return the user's own values of the variables that a stage names, less those that are not set."""
    return read_settings([name for name in names if name in os.environ], ())


def _options(env: Sequence[str]) -> Iterator[tuple[str, str, str | None]]:
    for number, word in enumerate(env, 1):
        name, equals, value = word.partition("=")
        yield f"--env number {number}" if env[1:] else "--env", name, value if equals else None


def _entries(
    path: Path, earlier: Mapping[str, str], warn: Callable[[str], None]
) -> Iterator[tuple[str, str, str | None]]:
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    text = read_utf8(path, "--env-file {} is not UTF-8")
    for entry in parse_stream(io.StringIO(text, newline=None)):
        source = entry.original.string
        blank_lines = source[: len(source) - len(source.lstrip())].count("\n")
        where = f"{path}, line {entry.original.line + blank_lines}"
        if entry.error:
            raise UsageError(f"{where} should be NAME=VALUE, with any quote closed.")
        value = entry.value
        if value and "${" in value and not source.partition("=")[2].lstrip().startswith("'"):
            known = {**os.environ, **earlier}
            for name in known.keys() & set(re.findall(r"\$\{(\w+)", value)):
                secrets.remember_setting(name, known[name])
            value = "".join(atom.resolve(known) for atom in parse_variables(value))
        if value is not None:
            compare_with_compose(where, source.partition("=")[2], value, earlier, warn)
        if entry.key is not None:
            yield where, entry.key, value
