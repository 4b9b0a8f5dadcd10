"""The lanes and the chain of socket classes, drawn for the terminal."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from tlslab.reports import format, grid, picture
from tlslab.reports.picture import Panel, Picture
from tlslab.results.model import CellResult, Lane, State

_MARKS: dict[str, tuple[str, str]] = {
    State.RUNNING: ("=", "running"),
    State.NETWORK: ("~", "network"),
    State.TURN: ("-", "waiting its turn"),
    State.BLOCKING: ("#", "blocking the others"),
    State.SLEEPING: ("z", "sleeping"),
    State.OTHERS: ("_", "waiting for others"),
    State.UNKNOWN: ("?", "not known"),
}
_MOST_LANES = 10
_LABEL = 4
_MOST_COLUMNS = 60


def parts(
    cell: CellResult, fixed: CellResult | None, width: int | None, controls: Sequence[CellResult] = ()
) -> list[list[str]]:
    """Draw the cell's run, and on the same scale that of its best fix.

    A fix is proven with a short delay. The unchanged run with that delay is among `controls`.
    """
    pair = picture.before_and_after(cell, fixed, controls) if fixed else None
    drawn = pair if pair and pair.panels[0].spans else Picture(cell.id, [Panel("", cell)])
    if not drawn.panels[0].spans:
        return []
    return [part for part in (_lanes(drawn, min(width or grid.PROSE, grid.PROSE)), _chain(drawn)) if part]


def _lanes(drawn: Picture, width: int) -> list[str]:
    across = width // len(drawn.panels)
    columns = max(10, min(_MOST_COLUMNS, across - _LABEL - 4))
    panels = [_panel(panel, drawn.scale, columns) for panel in drawn.panels]
    rows = [
        "".join(text.ljust(across) for text in row).rstrip() for row in zip_longest(*panels, fillvalue="")
    ]
    marks = "".join(line for panel in panels for line in panel[1:] if line.endswith("|"))
    legend = [f"{mark} {words}" for state, (mark, words) in _MARKS.items() if _is_listed(state, marks)]
    delay = f", with a delay of {drawn.delay:g} s" if drawn.delay and drawn.panels[1:] else ""
    title = f"Timeline of a watched run, from 0 to {format.seconds(drawn.scale)}{delay}"
    return [title, *rows, *grid.wrapped("  ".join(legend), indent=2, width=width)]


def _is_listed(state: str, marks: str) -> bool:
    return state in picture.MAIN_STATES or _MARKS[state][0] in marks


def _panel(panel: Panel, scale: float, columns: int) -> list[str]:
    every = panel.activity.lanes
    lanes = [lane for lane in every if not _only_waits_for_others(lane)] or every
    shown = lanes[:_MOST_LANES]
    more = len(lanes) - len(shown) + panel.activity.lanes_left_out
    when = f"{panel.title.partition(':')[0].lower()}, " if panel.title else ""
    heading = f"{' ' * (_LABEL + 1)}{when}a lane for each {panel.unit}"
    rows = [f"{_label(lane):>{_LABEL}} |{_row(lane, scale, columns)}|" for lane in shown]
    return [
        *grid.wrapped(heading),
        *rows,
        *([f"{' ' * (_LABEL + 1)}and at least {more} more"] if more else []),
    ]


def _only_waits_for_others(lane: Lane) -> bool:
    states = {span.state for span in lane.spans}
    return lane.name.endswith("main") and states <= {State.OTHERS, State.RUNNING, State.UNKNOWN}


def _label(lane: Lane) -> str:
    """Return a lane's number, after that of its process."""
    return ".".join(re.findall(r"[0-9]+", lane.name))[:_LABEL] or "main"


def _row(lane: Lane, scale: float, columns: int) -> str:
    """Give each column the state that had most of its time."""
    step, marks = scale / columns, []
    for column in range(columns):
        seconds = dict.fromkeys(_MARKS, 0.0)
        for span in lane.spans:
            inside = min(span.end, (column + 1) * step) - max(span.start, column * step)
            seconds[picture.state_of(span)] += max(0, inside)
        longest = max(seconds, key=seconds.__getitem__)
        marks.append(_MARKS[longest][0] if seconds[longest] > step / 100 else " ")
    return "".join(marks)


def _chain(drawn: Picture) -> list[str]:
    chain, *after = (panel.activity.chain for panel in drawn.panels)
    if not chain:
        return []
    start = " through ".join(link.name for link in chain if link.kind in ("call", "libraries"))
    lines = grid.wrapped(f"From {start} down to the wait" if start else "Down to the wait", hang=2)
    for link in chain:
        if link.kind not in ("call", "libraries"):
            said = [link.name, picture.origin(link) if link.origin else "", picture.effect(link)]
            lines += grid.wrapped("> " + ", ".join(filter(None, said)), indent=2, hang=4)
    for link in after[0][-1:] if after else ():
        said = [link.name, picture.effect(link)]
        lines += grid.wrapped("after the fix: " + ", ".join(filter(None, said)), indent=2, hang=4)
    return lines
