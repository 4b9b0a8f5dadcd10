"""The cost of a compiled package once it is built, and of the compilers to a run that needs none."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from meter import LOCAL, Row, Unmeasured, ratio, tlslab

PIN = "markupsafe==2.1.5\n"
SCRIPT = "import markupsafe._speedups\n"
PAIRS = 7


def compiled() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "app.py").write_text(SCRIPT)
        (folder / "wheel.txt").write_text(PIN)
        (folder / "source.txt").write_text(f"--no-binary markupsafe\n{PIN}")
        for backend in ("local", "docker"):
            pairs = [
                [_seconds(folder, file, ("--backend", backend)) for file in ("source.txt", "wheel.txt")]
                for _ in range(PAIRS + 1)
            ]
            source, wheel = map(statistics.median, zip(*pairs[1:], strict=True))  # the first pair builds
            yield ratio(
                f"a later run with a compiled package / with its wheel, {backend}", source, wheel, 1.1
            )
        _seconds(folder, "wheel.txt", LOCAL, {"TLSLAB_CACHE": folder / "empty"})
        fetched = list(folder.glob("empty/*/compilers/*")) + list(folder.glob("empty/*/*/gcc_impl*"))
        yield Row("compilers fetched by a run that needs none", len(fetched), 0, "", "from an empty cache")


def _seconds(folder: Path, file: str, words: tuple[str, ...], env: dict[str, Path] | None = None) -> float:
    run = tlslab("repro", "app.py", "-r", file, "--python", "3.12", *words, env=env, cwd=folder)
    if error := run.cells[0]["error"]:
        raise Unmeasured(f"with {file}, the C module did not import: {error}")
    return run.seconds
