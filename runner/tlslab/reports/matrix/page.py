"""The data from which the page's script draws a grid, for any choice of axes."""

import json
import shlex

from tlslab.reports import format
from tlslab.reports.matrix import rule_text, sentences
from tlslab.reports.matrix.account import Account, by_point
from tlslab.results.model import HEALTHY, GridCell, axes_named


def grid_data(account: Account) -> str:
    """Return JSON. `cells` has an index into `states` for each cell, with the last axis changing fastest."""
    matrix = account.matrix
    states: dict[tuple[str, str, str], int] = {}
    cells = [cell for _, cell in sorted(by_point(matrix.axes, account.grid).items())]
    numbers = [states.setdefault(_state(cell), len(states)) for cell in cells]
    axes = [
        {
            "title": axis.title.removeprefix("the "),
            "values": axis.values,
            "words": [shlex.join(["--vary", f"{axis.name}={value}"]) for value in axis.values],
        }
        for axis in matrix.axes
    ]
    named = axes_named(account.rules)
    ranks = [(axis.name not in named, len(axis.values) == 1) for axis in matrix.axes]
    order = sorted(range(len(axes)), key=ranks.__getitem__)
    return json.dumps(
        {
            "axes": axes,
            "first": order[:2],
            "states": [{"name": name, "kind": kind, "reason": reason} for name, kind, reason in states],
            "cells": numbers,
            "ran": {at: _result(account, cell) for at, cell in enumerate(cells) if cell.ran},
            "command": sentences.around_the_axes(matrix),
        },
        separators=(",", ":"),
    )


def _state(cell: GridCell) -> tuple[str, str, str]:
    kind = "slow" if cell.cause and cell.verdict in HEALTHY else format.kind(cell.verdict)
    return rule_text.outcome_in_words(cell.verdict, cell.cause), kind, cell.reason or ""


def _result(account: Account, cell: GridCell) -> list[str]:
    """Return lines on what a cell's runs showed, and on what it had."""
    lines = [sentences.runs_in_words(cell)]
    if entry := account.by_id.get(cell.cell):
        lines[0] += f"; {format.seconds(entry.seconds)}, peak {format.peak(entry)}" if entry.seconds else ""
        lines += [format.first_line(entry.error)] if entry.error else []
        lines += [sentences.environment(entry)] if entry.lock else []
    return lines
