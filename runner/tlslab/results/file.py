"""Reading, writing and describing the result file."""

import json
import math
from pathlib import Path

from tlslab.base import outputs
from tlslab.base.errors import UsageError
from tlslab.base.files import read_input, validated, write_whole
from tlslab.results.model import Results, axes_named
from tlslab.results.redaction import redacted
from tlslab.results.upgrade import upgrade

MAX_BYTES = 256 * 1024 * 1024


def write(path: Path, results: Results) -> None:
    outputs.check(path)
    write_whole(path, json.dumps(redacted(results).model_dump(), indent=1) + "\n")


def read(path: Path) -> Results:
    try:
        document = json.loads(read_input(path, MAX_BYTES))
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{path} is cut short, or is not JSON ({error}). Run the command again with --json."
        ) from None
    results = validated(path, document, Results)
    if flaw := _flaw_of_grid(results):
        raise UsageError(f"{path} is damaged: {flaw}. Run the command again with --json.")
    upgrade(results)
    return results


def _flaw_of_grid(file: Results) -> str | None:
    """Say what keeps a file's grid from being read, if anything does."""
    if not (file.matrix and file.grid):
        return None
    axes = {axis.name: set(axis.values) for axis in file.matrix.axes}
    fitting = {
        tuple(map(cell.values.get, axes))
        for cell in file.grid
        if all(cell.values.get(name) in values for name, values in axes.items())
    }
    if not len(fitting) == len(file.grid) == math.prod(len(axis.values) for axis in file.matrix.axes):
        return "its `grid` does not have one cell for each combination of its axes' values"
    return "one of its `rules` names an unknown axis" if axes_named(file.rules or ()) - axes.keys() else None


def schema() -> str:
    document = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | Results.model_json_schema()
    return json.dumps(document, indent=1) + "\n"


if __name__ == "__main__":
    print(schema(), end="")
