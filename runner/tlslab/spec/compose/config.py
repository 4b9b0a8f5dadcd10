"""Has Compose itself read a project's files, and learns the secrets in what it prints."""

import json
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tlslab.base.cancellation import Cancellation
from tlslab.base.errors import UsageError
from tlslab.base.files import read_input
from tlslab.base.helpers import run_helper
from tlslab.base.masking import secrets
from tlslab.base.masking.credentials import MASK, is_secret_name
from tlslab.base.text import decoded, last_lines
from tlslab.spec import own_secrets

_DEFAULT_FILE = re.compile(r"(docker-)?compose\.ya?ml")
_OLD_USAGE = "Usage: config [options]"
"""Compose 1 prints this for --format, which it lacks."""
_QUOTE_OF_A_LINE = re.compile(
    r"(unterminated quoted value|in variable name|environment variable name) .*", re.S
)


@dataclass(frozen=True)
class Config:
    """A project as Compose resolved it."""

    document: dict[str, Any] = field(repr=False)
    files: tuple[Path, ...]
    compose: tuple[str, ...]
    """The command that runs Compose on these files."""
    variables: dict[str, str] = field(default_factory=dict, repr=False)
    """Those of .env and of the shell."""
    warnings: tuple[str, ...] = ()
    text: str = field(default="", repr=False)
    """Of the files, as they are written."""

    @property
    def folder(self) -> Path:
        return Path(os.path.abspath(self.files[0])).parent


def files_and_service(text: str) -> tuple[tuple[Path, ...], str]:
    """Split the value of --compose. One file of a default name brings its override file, as under Compose."""
    *names, service = text.split(":")
    files = [Path(name).expanduser() for name in names if name]
    if not (files and service):
        raise UsageError(f"--compose {text!r} should be FILE:SERVICE, such as compose.yaml:web")
    if len(names) == 1 and _DEFAULT_FILE.fullmatch(files[0].name):
        stems = files[0].stem, "compose", "docker-compose"
        beside = (files[0].with_name(f"{stem}.override.{end}") for stem in stems for end in ("yml", "yaml"))
        files += [path for path in beside if path.is_file()][:1]
    return tuple(files), service


def read_config(files: Sequence[Path], service: str) -> Config:
    """Return the project. If the service is behind a profile, every profile is switched on."""
    text = "\n".join(decoded(read_input(path)) for path in files)
    folder = Path(os.path.abspath(files[0])).parent
    variables = own_secrets.variables_in(folder / ".env") | dict(os.environ)
    typed = " ".join([service, *map(str, files)])
    own_secrets.learn([], [folder], typed)
    for name in variables.keys() & set(re.findall(r"(?<!\$)\$\{?(\w+)", text)):
        if not os.path.exists(variables[name]):  # $HOME and $PWD are in the paths that the lab prints
            _remember(name, variables[name])
    compose = (*_program(), *(word for path in files for word in ("-f", str(path))))
    document, said = _resolved(compose)
    if service not in (document.get("services") or {}):
        document, said = _resolved((*compose, "--profile", "*"))
    own_secrets.learn([folder], [], typed)
    unset = dict.fromkeys(re.findall(r"""The \\?"?(\w+)\\?"? variable is not set""", said))
    warning = f"warning: Compose found no value for {', '.join(unset)}, and used an empty one"
    return Config(_unescaped(document), tuple(files), compose, variables, (warning,) if unset else (), text)


def remember_variables(variables: Sequence[tuple[str, str]]) -> None:
    """Hide the values of a service's variables from now on."""
    for name, value in variables:
        _remember(name, value)


def remember_in_command(command: str, config: Config) -> None:
    """Hide each secret that Compose put into a command, even one that is a plain word."""
    for name, value in config.variables.items():
        if is_secret_name(name) and value in command and value not in config.text:
            secrets.remember_setting(name, value)


def _remember(name: str, value: str) -> None:
    # A plain word, such as the password `postgres`, is hidden only where a service prints it.
    secrets.remember_setting(name, value, is_given=is_secret_name(name) and not value.isalpha())


def _program() -> tuple[str, ...]:
    if shutil.which("docker") and not run_helper(Cancellation(), ["docker", "compose", "version"]).returncode:
        return ("docker", "compose")
    if shutil.which("docker-compose"):
        return ("docker-compose",)
    raise UsageError(
        "--compose needs Docker Compose to read the file, and neither `docker compose` nor "
        "`docker-compose` is here. Install one, or give the service's image with --image."
    )


def _resolved(compose: Sequence[str]) -> tuple[dict[str, Any], str]:
    """Return the document that Compose prints, and its warnings."""
    import yaml

    done = run_helper(Cancellation(), [*compose, "config", "--format", "json"])
    is_old = _OLD_USAGE in done.stdout[:100] + done.stderr
    if is_old:
        done = run_helper(Cancellation(), [*compose, "config"])
    if done.returncode:
        is_of_a_key = is_old and "is invalid because" in done.stderr
        advice = "\nThis is Compose 1, which lacks newer parts of the format." if is_of_a_key else ""
        raise UsageError(f"--compose: Compose cannot read the project:\n{_complaint(done.stderr)}{advice}")
    try:
        return dict((yaml.safe_load if is_old else json.loads)(done.stdout)), done.stderr
    except (yaml.YAMLError, ValueError, TypeError):  # their messages would quote it
        raise UsageError(f"--compose: `{' '.join(compose)} config` printed no project.") from None


def _complaint(said: str) -> str:
    """Return the end of Compose's error, without the line of an env file that it may quote."""
    said = "\n".join(line for line in said.splitlines() if line.strip() and "level=warning" not in line)
    said = last_lines(said, 1) if "Traceback (most recent" in said else said
    return last_lines(secrets.redact(_QUOTE_OF_A_LINE.sub(rf"\1 {MASK}", said), is_quoted=True), 8)


def _unescaped(value: Any) -> Any:
    """Undo the doubling of each $, by which Compose keeps its output a Compose file."""
    if isinstance(value, dict):
        return {key: _unescaped(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_unescaped, value))
    return value.replace("$$", "$") if isinstance(value, str) else value
