"""Makes the account of a grid from a function of its values, for tests of what reports say."""

import itertools

from tlslab.reports.matrix.account import account_of, not_run
from tlslab.results.model import GridAxis, Matrix, Results


def account(axes, outcome, own=None, runs=lambda values: True, command="tlslab matrix app.py"):
    """`outcome` gives None for an impossible cell. Only the cells for which `runs` holds have run."""
    described = [
        GridAxis(name=name, title=name, values=values, own=(own or {}).get(name))
        for name, values in axes.items()
    ]
    cells = []
    for point in itertools.product(*axes.values()):
        values = dict(zip(axes, point, strict=True))
        cells.append(not_run(values, None if outcome(values) else "a conflict"))
        cells[-1].runs = [outcome(values)] if outcome(values) and runs(values) else []
    return account_of(Matrix(axes=described, command=command), cells, [])


def results(found):
    return Results(format=1, cells=[], matrix=found.matrix, grid=found.grid, rules=found.rules)
