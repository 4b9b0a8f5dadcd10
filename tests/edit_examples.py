"""Reads the examples in tests/fixtures/edits, and makes the faulty run that each describes.

In a finding, `at` has a piece of each of the user's lines on the stack, and `below` the frames under them.
`not_run` has a piece of each line that did not run; without it the lines are unknown. Each of `made` is a
Making of tlslab.analysis.made, with `at` in place of its stacks.
"""

import ast
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from judgements import judgement
from tlslab.fixes.candidate import FaultContext
from tlslab.fixes.source.source_file import SourceFile
from tlslab.results.model import Frame

Example = dict[str, Any]
FOLDER = Path(__file__).parent / "fixtures" / "edits"


def examples_in(folder: Path) -> dict[str, Example]:
    return {
        f"{path.stem}: {name}": example
        for path in sorted(folder.glob("*.toml"))
        for name, example in tomllib.loads(path.read_text()).items()
    }


def stack(texts: Mapping[str, str], at: list[str], below: list[str]) -> list[Frame]:
    frames = []
    for piece in at:
        name, number, line = next(
            (name, number, line)
            for name, text in texts.items()
            for number, line in enumerate(text.splitlines(), 1)
            if piece in line and not line.lstrip().startswith(("def ", "async def "))
        )
        source = SourceFile(name, texts[name].encode())
        around = [n.name for n in source.find(ast.stmt) if hasattr(n, "args") and number in source.lines(n)]
        function = around[-1] if around else "<module>"
        frames.append(Frame(file=name, line=number, function=function, code=line.strip(), owner="script"))
    for place in below:
        file, _, function = place.partition(":")
        frames.append(Frame(file=file, line=1, function=function, owner="package"))
    return frames


def lines_without(text: str, pieces: list[str]) -> set[int]:
    lines = enumerate(text.splitlines(), 1)
    return {number for number, line in lines if not any(piece in line for piece in pieces)}


def context_of(example: Example, texts: Mapping[str, str], encoding: str = "utf-8") -> FaultContext:
    def with_stack(given: Example) -> Example:
        return {"text": "", **given, "stack": stack(texts, given.get("at", []), given.get("below", []))}

    result = {"verdict": "serial", "python": "3.12.1", **example.get("result", {})}
    result["findings"] = [with_stack(finding) for finding in example.get("findings", [])]
    result["timeline"] = [{"old": "", "new": "", **with_stack(one)} for one in example.get("timeline", [])]
    result["hang_stacks"] = [with_stack(one)["stack"] for one in example.get("hangs", [])]
    result.setdefault("error_stack", with_stack(example.get("error", {}))["stack"])
    if "made" in example:
        result["makings"] = [{**one, "stacks": [stack(texts, one["at"], [])]} for one in example["made"]]
    if "not_run" in example:
        result["lines_run"] = {name: lines_without(text, example["not_run"]) for name, text in texts.items()}
    sources = {name: text.encode(encoding) for name, text in texts.items()}
    return FaultContext(None, judgement(**result), sources, "app.py")  # type: ignore[arg-type]
