"""What the stages about cost measure on this machine. These figures have no limit."""

from collections.abc import Iterator

from meter import LOCAL, Row, Unmeasured, tlslab
from tlslab.results.model import CellResult

STAGES = (8, 9, 10, 11, 12)
MEASURES = {"wall": "time", "cpu": "CPU", "fastest": "CPU of the fastest load"}


def _row(stage: int, cell: CellResult) -> Row:
    comparison = cell.comparison
    if not (comparison and (ratio := comparison.ratio)):
        raise Unmeasured(f"{cell.id} has no ratio")
    baseline = comparison.baseline.rpartition("/")[2]
    what = f"stage {stage}, {MEASURES[comparison.measure]}: {cell.variant} / {baseline}"
    detail = [f"{ratio.low:.3g} to {ratio.high:.3g}"] if ratio.low and ratio.high else []
    detail += [f"published: {cell.published.figure} ({cell.published.source})"] if cell.published else []
    return Row(what, ratio.value, None, "x", "; ".join(detail))


def costs() -> Iterator[Row]:
    for stage in STAGES:
        cells = map(CellResult.model_validate, tlslab("run", stage, *LOCAL).cells)
        yield from (_row(stage, cell) for cell in cells if cell.comparison)
