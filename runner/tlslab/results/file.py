"""Reading, writing and describing the result file."""

import json
from pathlib import Path

from tlslab.base import outputs
from tlslab.base.errors import UsageError
from tlslab.base.files import read_input, validated, write_whole
from tlslab.results.model import Results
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
    upgrade(results)
    return results


def schema() -> str:
    document = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | Results.model_json_schema()
    return json.dumps(document, indent=1) + "\n"


if __name__ == "__main__":
    print(schema(), end="")
