"""Files that describe an environment in a format that the lab does not read, and how to convert each."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from tlslab.base.errors import UsageError

_FREEZE = "pip list --format=freeze > freeze.txt"
_THEN = "Then give -r freeze.txt."
_COMPILE = f"Convert it: uv pip compile {{file}} -o freeze.txt\n{_THEN}"
_OF_PIP = f"Save a freeze: {_FREEZE}\n{_THEN}"
_OF_CONDA = f"Save a freeze of that environment: conda run -n {{name}} python -m {_FREEZE}\n{_THEN}"


class _OtherFormat(NamedTuple):
    kind: str
    name: str
    """A pattern for its usual file names."""
    signs: tuple[str, ...]
    """Patterns that its content matches, under any name. No requirements file matches them all."""
    advice: str


_FORMATS = (
    _OtherFormat(
        "a file of pixi's",
        r"pixi\.(lock|toml)",
        (r"^version: \d", r"^environments:"),
        "Save a freeze of that environment: "
        f"uv pip list --format=freeze --python .pixi/envs/default > freeze.txt\n{_THEN}",
    ),
    _OtherFormat(
        "a lock of conda-lock's",
        r"(.*\.)?conda-lock\.ya?ml",
        (r"^metadata:", r"^package:"),
        "Install it, and save a freeze: "
        f"conda-lock install -n locked {{file}} && conda run -n locked python -m {_FREEZE}\n{_THEN}",
    ),
    _OtherFormat(
        "a Compose file",
        r"(docker-)?compose(\..+)?\.ya?ml",
        (r"^services:",),
        f"Save a freeze of one service: docker compose -f {{file}} run --rm --no-deps -T --entrypoint python "
        f"SERVICE -m {_FREEZE}\n{_THEN} Or give that service's image with --image.",
    ),
    _OtherFormat(
        "a Dockerfile",
        r"(.+\.)?(Docker|Container)file(\.(?!txt$|in$).+)?",
        (r"^FROM +(--\S+ +)?[\w$]", r"^(RUN|COPY|CMD|ENTRYPOINT|WORKDIR) "),
        "Build it: docker build -f {file} -t my-app .\nThen give --image my-app, with no -r or --python.",
    ),
    _OtherFormat("a conda environment", r"environment.*\.ya?ml", (r"^dependencies:",), _OF_CONDA),
    _OtherFormat(
        "a list of conda's",
        r"",
        (r"^(@EXPLICIT|# packages in environment at |[\w.-]+=\d[\w.!+]*=\w+\s*$)",),
        _OF_CONDA,
    ),
    _OtherFormat("the table of `pip list`", r"", (r"^Package +Version", r"^-+ -+"), _OF_PIP),
    _OtherFormat("the JSON of `pip list` or `conda list`", r"", (r"\A\s*\[\s*\{", r'"version"\s*:'), _OF_PIP),
    _OtherFormat(
        "PDM's lock",
        r"pdm(\..+)?\.lock",
        (r"^\[metadata\]", r"^lock_version *="),
        "Export it: pdm export -L {file} -f pylock -o pylock.toml\nThen give -r pylock.toml.",
    ),
    _OtherFormat(
        "a Pipfile",
        r"Pipfile",
        (r"^\[(dev-)?packages\]",),
        "Give its lock, Pipfile.lock. To make one: pipenv lock",
    ),
    _OtherFormat("a build script", r"setup\.py", (r"^(from|import) (setuptools|distutils)\b",), _COMPILE),
    _OtherFormat("a build's settings", r"setup\.cfg", (r"^\[options\]",), _COMPILE),
    _OtherFormat(
        "tox's settings",
        r"tox\.(ini|toml)",
        (r"^\[(tox|testenv)\]",),
        f"Save a freeze of one environment: .tox/NAME/bin/python -m {_FREEZE}\n{_THEN}",
    ),
    _OtherFormat(
        "a script with no inline metadata",
        r".+\.py",
        (),
        "Give a script without -r. To write its dependencies into it: uv add --script {file} NAME...",
    ),
    _OtherFormat("a notebook", r".+\.ipynb", (), f"Save a freeze in one of its cells: %{_FREEZE}\n{_THEN}"),
)


def refuse_other_format(path: Path, text: str) -> None:
    """Raise the advice for a file that is of one of these formats, by its content or else by its name."""
    head = text[: 64 * 1024]
    by_content = (one for one in _FORMATS if one.signs and all(re.search(s, head, re.M) for s in one.signs))
    by_name = (one for one in _FORMATS if re.fullmatch(one.name, path.name))
    if found := next(by_content, None) or next(by_name, None):
        named = re.search(r"^name: *([\w.-]+)", head, re.M)
        advice = found.advice.format(file=shlex.quote(str(path)), name=named[1] if named else "NAME")
        raise UsageError(f"{path} is {found.kind}, which -r does not read.\n{advice}")
