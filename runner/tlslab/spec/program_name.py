"""Names a command by the program that does its work, and not by the shell or the launcher before that."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from tlslab.base.files import head_of

_SHELLS = ("sh", "bash", "dash", "ash", "zsh")
_LAUNCHERS = (
    *(
        "env",
        "exec",
        "nohup",
        "nice",
        "setsid",
        "stdbuf",
        "time",
        "timeout",
        "tini",
        "dumb-init",
        "then",
        "do",
    ),
    *("ddtrace-run", "opentelemetry-instrument", "else"),
)
_WITH_A_VERB = ("uv", "poetry", "pipenv", "pdm", "hatch", "newrelic-admin", "dotenv")
_NO_PROGRAMS = (
    "wait",
    "fi",
    "done",
    "esac",
    "exit",
    "echo",
    "sleep",
    "trap",
    "cd",
    "set",
    "export",
    "kill",
    "true",
)
_ASSIGNMENT = re.compile(r"\w+=.*", re.S)
_OF_PYTHON = r"(?s)python[\d.]*(?:\0-[uBOsSEI]+)*\0(?:-m\0([\w.]+)|([^-\0][^\0]*\.py))(?:\0.*)?"
_MOST_SHELLS = 4


def name_of(words: Sequence[str], depth: int = 0) -> str:
    """Return the name of the program, or of Python's module or script. A shell script's is its last one."""
    own = _past_launchers(words) or words
    first = PurePath(own[0]).name
    if found := re.fullmatch(_OF_PYTHON, "\0".join([first, *own[1:]])):
        return PurePath(found[1] or found[2]).name
    script = _script_of(own) if depth < _MOST_SHELLS else None
    names = (name_of(each, depth + 1) for each in reversed(list(_commands(script or ""))))
    return next((name for name in names if _is_a_program(name)), first)


def _is_a_program(name: str) -> bool:
    return name not in (*_NO_PROGRAMS, *_SHELLS, *_LAUNCHERS) and bool(re.fullmatch(r"\w[\w.+-]*", name))


def _past_launchers(words: Sequence[str]) -> list[str]:
    rest = list(words)
    while rest:
        name = PurePath(rest[0]).name
        if name in _WITH_A_VERB and rest[1:2] in (["run"], ["run-program"]):
            rest = rest[2:]
        elif name in _LAUNCHERS or _ASSIGNMENT.fullmatch(rest[0]) or re.match(r"-|\d+s?$", rest[0]):
            rest = rest[1:]
        else:
            break
    return rest


def _script_of(words: Sequence[str]) -> str | None:
    """Return the text that a shell is to run, if the words start a shell."""
    if PurePath(words[0]).name in _SHELLS:
        given = next((word for word in words[1:] if not word.startswith("-") and word != "pipefail"), "")
        is_inline = any(re.fullmatch(r"-[a-z]*c[a-z]*", word) for word in words[1:])
        return given if is_inline else head_of(Path(given), 2**16).decode(errors="replace")
    text = head_of(Path(words[0]), 2**16).decode(errors="replace") if "/" in words[0] else ""
    return text if re.match(r"#!.*sh\b", text) else None


def _commands(script: str) -> Iterator[list[str]]:
    """Yield the first command of each pipeline. A line that cannot be split is passed over."""
    for line in re.sub(r"\\\r?\n", " ", script).splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            words = list(lexer)
        except ValueError:
            continue
        command: list[str] = []
        for word in (*words, ";"):
            if word not in (";", "&&", "||", "&", ";;", "(", ")"):
                command.append(word)
            elif command:
                yield command
                command = []
