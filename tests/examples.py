"""The examples in the README, the docs and the lessons, and how their output is compared.

Times, ratios, shares and the version may differ, and `...` stands for anything. Lines must come in order.
"""

import re
import shlex
import tomllib
from functools import cache

import pytest

from replay import tlslab
from support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("stages/*/README.md"))]
_KNOBS = {"SERVER": "--server", "PYVERSIONS": "--python"}
_REAL = re.compile(r"make stage-[02]$|.*tlslab (shell|matrix) ")
"""The first command that a reader types, and those that need the host's Pythons, a terminal or an index."""


def steps(page, kind):
    """Return each command in a page's code blocks of one kind, with the output that is shown for it."""
    text = page.read_text().replace("\\\n", "")
    return [
        step.partition("\n")[::2]
        for block in re.findall(rf"^```{kind}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]
    ]


def console_examples(real):
    return [
        pytest.param(command, shown, id=f"{page.relative_to(ROOT)}:{command[:40]}")
        for page in PAGES
        for command, shown in steps(page, "console")
        if bool(_REAL.match(command)) == real
    ]


@cache
def replayed(line, backend="local"):
    """Replay a command line of the docs. A stage that make runs gets a short delay and one sample."""
    program, *words = shlex.split(line)
    if program == "make":
        number = words[0].removeprefix("stage-")
        knobs = [f"{_KNOBS[name]}={value}" for name, value in (word.split("=") for word in words[1:])]
        (path,) = ROOT.glob(f"stages/{number}-*/stage.toml")
        is_long = not knobs and tomllib.loads(path.read_text()).get("delay", 0) > 0.3
        words = ["run", number, *knobs, "--samples", "1", *(["--delay", "0.3"] if is_long else [])]
    words += ["--backend", backend] if backend == "docker" else []
    return tlslab(*words, cwd=ROOT, env={"COLUMNS": 80})


def _steady(text):
    text = re.sub(r"\|[-=~#z_? ]*", " ", text)  # the marks of a waterfall or a lane move with the times
    text = re.sub(r"\d+\s+of\s+\d+", "#", text)  # a proof may need a run more
    text = re.sub(r"by\s+tlslab\s+\d\S+", "by tlslab #", text)  # the version names the commit
    return " ".join(re.sub(r"\d+(\.\d+)?(\s+s\b|x\b|%)|\([\d.]+ to [\d.]+\)|#+", "#", text).split())


def check_shown(shown, out):
    rest = _steady(out)
    for part in filter(None, map(_steady, shown.split("..."))):
        assert part in rest, out
        rest = rest.partition(part)[2]
