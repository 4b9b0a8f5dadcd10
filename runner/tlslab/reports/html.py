"""A report as one page that loads nothing. The templates are in `page/`."""

import base64
import hashlib
import re
from dataclasses import dataclass
from html import escape
from pathlib import Path

import jinja2
from jinja2.filters import do_mark_safe

from tlslab.reports import (
    circumstances,
    conclusion,
    costs,
    findings,
    fixes,
    format,
    library_change,
    missing_route,
    page_pictures,
    picture,
    server_profiles,
)
from tlslab.reports.grid import filled_columns
from tlslab.reports.matrix import sentences
from tlslab.reports.matrix.page import grid_data
from tlslab.reports.matrix.table import table_of
from tlslab.reports.merge import Shared
from tlslab.results.model import CellResult, own_frame

_PAGE = Path(__file__).with_name("page")


@dataclass(frozen=True)
class Matrix:
    """Stages down and Pythons across. Each place has the positions of its cells in the report."""

    columns: list[str]
    rows: dict[str, dict[str, list[int]]]


def _column(cell: CellResult) -> str:
    minor = ".".join(format.python(cell).split(".")[:2])
    return "program" if minor == format.NONE else f"Python {minor}"


def matrices(report: Shared) -> list[Matrix]:
    """Return a table for each series of stages that share their Pythons, so that none is mostly empty."""
    cells = report.cells
    stages: dict[str, dict[str, dict[str, list[int]]]] = {}
    in_grids = {id(cell) for grid in server_profiles.grids(cells) for cell in grid.cells}
    for number, cell in enumerate(cells):
        if cell.role == "subject" and id(cell) not in in_grids:
            rows = stages.setdefault(cell.stage or "", {})
            name = format.label(cell) + report.suffix(cell)
            rows.setdefault(name, {}).setdefault(_column(cell), []).append(number)
    found: list[Matrix] = []
    for rows in stages.values():
        names = {column for row in rows.values() for column in row}
        columns = sorted(names, key=lambda name: (name.partition(".")[0], len(name), name))
        if found and names <= set(found[-1].columns):
            found[-1].rows.update(rows)
        else:
            found.append(Matrix(columns, rows))
    return found


def prose(text: str) -> str:
    """Escape a sentence, and set what it has between backticks as code."""
    return do_mark_safe(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(text)))


def facts(cell: CellResult) -> dict[str, str]:
    """Return a cell's figures. Only a subject has its process's times: a search's runs share the cores."""
    server, is_timed = cell.server, cell.role == "subject"
    values = {
        "verdict": cell.verdict,
        "expected": cell.expected,
        "error": cell.error,
        "runs": format.tally(cell),
        "first request to last answer": server.seconds and format.seconds(server.seconds),
        "time": format.seconds(cell.seconds) if is_timed else None,
        "CPU": format.seconds(cell.cpu_seconds) if is_timed else None,
        "peak in flight": format.peak(cell),
        "peak in the timed run": server.timed_peak if format.is_gate_peak(cell) else None,
        "requests that arrived": server.requests,
        "connections": server.connections,
        **circumstances.setting(cell),
        "handshakes": server_profiles.handshakes(cell) or server.handshakes,
        "SNI": format.server_names(cell),
        "CA loads": cell.ca_loads,
        **circumstances.versions(cell),
        "socket": cell.classes.socket,
        "SSLContext": cell.classes.ssl_context,
        "pyOpenSSL Connection": cell.classes.pyopenssl_connection,
        "poll": cell.classes.poll,
        "blocked at": cell.blocked_at and format.frame(cell.blocked_at),
        "hosts called": circumstances.hosts_called(cell),
        "also reached": ", ".join(cell.reached),
        "left out": ", ".join(cell.skipped_packages),
        "note": cell.note,
        "backend": cell.backend,
        "lock": cell.lock,
    }
    return {name: str(value) for name, value in values.items() if value not in (None, "", format.NONE)}


def _joined(*names: str) -> str:
    return "".join((_PAGE / name).read_text("utf-8") for name in names)


def html(report: Shared) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    helpers = (circumstances, conclusion, costs, findings, fixes, format, server_profiles)
    templates.filters["prose"] = prose
    causes, of_grids = (missing_route, library_change), (sentences, grid_data, table_of)
    for helper in (
        *helpers,
        *causes,
        *of_grids,
        page_pictures,
        picture,
        facts,
        filled_columns,
        format.kind,
        own_frame,
    ):
        templates.globals[helper.__name__.rpartition(".")[2]] = helper
    script = _joined("compare.js", *(["rules.js"] if report.grids else []))
    return templates.get_template("report.html").render(
        report=report,
        matrices=matrices(report),
        style=_joined("style.css", "timeline.css", *(["rules.css"] if report.grids else [])),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
