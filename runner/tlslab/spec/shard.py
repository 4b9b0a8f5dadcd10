"""Cells that belong together, and splitting them across machines."""

import re
from collections.abc import Sequence

from tlslab.base.errors import UsageError
from tlslab.spec.cell import Cell


def comparisons(cells: Sequence[Cell]) -> list[list[Cell]]:
    """Group the cells that are joined by their baselines."""
    group = {cell.id: index for index, cell in enumerate(cells)}
    for cell in cells:
        if cell.sampling.baseline in group:
            low, high = sorted((group[cell.id], group[cell.sampling.baseline]))
            group = {name: low if index == high else index for name, index in group.items()}
    return [[cell for cell in cells if group[cell.id] == index] for index in sorted(set(group.values()))]


def part_of(choice: str) -> slice:
    """Read K/N, and return the slice that takes every Nth item from the Kth."""
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", choice)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(f"--shard {choice!r} should be K/N with K from 1 to N, such as 2/3")
    return slice(int(found[1]) - 1, None, int(found[2]))


def shard(cells: Sequence[Cell], choice: str) -> list[Cell]:
    """Return part K of N. Cells that are compared with each other stay together."""
    mine = {cell.id for group in comparisons(cells)[part_of(choice)] for cell in group}
    return [cell for cell in cells if cell.id in mine]
