"""The cost of giving each run a PostgreSQL of its own."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from isolation import PAIRS, SCRIPT
from meter import LOCAL, Row, Unmeasured, tlslab
from tlslab.engine.session import Session
from tlslab.execution.process import Follower, run_process
from tlslab.spec.cell import Cell, Label, Recipe, Service, Workload

TABLES, ROWS = 60, 200
SCHEMA = "".join(
    f"CREATE TABLE t{n} (id serial PRIMARY KEY, name text UNIQUE, made timestamptz DEFAULT now());\n"
    f"INSERT INTO t{n} (name) SELECT md5(n::text) FROM generate_series(1, {ROWS}) n;\n"
    for n in range(TABLES)
)
COUNT_ROWS = f"""import subprocess
if "DATABASE_URL" in os.environ:
    assert subprocess.check_output(["psql", "-Atc", "SELECT count(*) FROM t{TABLES - 1}"]) == b"{ROWS}\\n"
"""


def database() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        script, schema = Path(folder, "app.py"), Path(folder, "schema.sql")
        script.write_text(SCRIPT + COUNT_ROWS)
        schema.write_text(SCHEMA)
        plain = Workload(script, files=((schema.name, schema),))
        migrated = plain.but(services=(Service("postgres"),), setup_commands=("psql -qf schema.sql",))
        for backend in ("local", "docker"):
            yield _database_adds(backend, plain, migrated)
        yield _downloads_without_a_service(script, Path(folder, "cache"))


def _database_adds(backend: str, plain: Workload, migrated: Workload) -> Row:
    """Time a sealed run from the making of its sandbox to its removal."""
    with Session(backend) as session:

        def seconds(workload: Workload) -> float:
            cell, began = Cell(Label("bench"), Recipe("3.12"), workload), time.perf_counter()
            with session.builder.launch(cell, is_sealed=True) as launch:
                seen = run_process(launch, Follower())
            if seen.ending.status or seen.ledger.answered != 1:
                raise Unmeasured(f"the script failed:\n{seen.output}")
            return time.perf_counter() - began

        pairs = [(seconds(migrated), seconds(plain)) for _ in range(1 + PAIRS)][1:]  # the first builds
    with_it, without = (statistics.median(side) for side in zip(*pairs, strict=True))
    detail = f"{with_it:.2f} s against {without:.2f} s, the medians of {PAIRS} runs"
    return Row(f"what a fresh PostgreSQL adds to a run, {backend}", with_it - without, 1.5, " s", detail)


def _downloads_without_a_service(script: Path, cache: Path) -> Row:
    tlslab("repro", script, "--python", "3.12", *LOCAL, env={"TLSLAB_CACHE": cache})
    programs = [path for name in ("postgres", "redis-server") for path in cache.rglob(f"{name}*")]
    return Row("files of a database in an empty cache, after a run with no service", len(programs), 0, "", "")
