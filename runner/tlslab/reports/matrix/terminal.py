"""A grid as the terminal shows it: the rules first, then a table over the axes that matter."""

from tlslab.reports import format, grid
from tlslab.reports.matrix import own_cell, sentences
from tlslab.reports.matrix.account import Account
from tlslab.reports.matrix.table import table_of

_MOST_ROWS = 24
_LONGEST_CAUSE = 400


def summary(account: Account, width: int | None, is_brief: bool) -> str:
    heading, *reasons = sentences.impossible(account) or [""]
    paragraphs = [
        _rules(account, is_brief),
        _table(account, width, is_brief),
        grid.wrapped(" ".join([sentences.coverage(account), *sentences.notes(account)])),
        [*grid.wrapped(heading), *(line for one in reasons for line in grid.wrapped(one, 2, 2))],
        grid.wrapped(own_cell.nearest(account)),
        _packages(account),
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _rules(account: Account, is_brief: bool) -> list[str]:
    lines = []
    for number, rule in enumerate(account.rules, 1):
        cause = format.short_paths(account.cause_of(rule)).strip()
        headline = sentences.headline(rule)
        lines += (
            grid.wrapped(f"{number}. {headline}", hang=3) if account.rules[1:] else grid.wrapped(headline)
        )
        lines += grid.wrapped(_shortened(cause) if is_brief else cause, indent=3)
    return lines + grid.wrapped(sentences.otherwise(account))


def _shortened(text: str) -> str:
    """Return as many whole sentences as fit, or else the beginning of the first."""
    if len(text) <= _LONGEST_CAUSE:
        return text
    whole = text[:_LONGEST_CAUSE].rpartition(". ")[0]
    return f"{whole}." if whole else f"{text[:_LONGEST_CAUSE]}..."


def _table(account: Account, width: int | None, is_brief: bool) -> list[str]:
    table = table_of(account)
    if table and width and max(map(len, grid.aligned(table.rows))) > width:
        table = table_of(account, most_columns=0)
    if not table:
        return []
    head, *body = table.rows
    left_out = len(body) - _MOST_ROWS if is_brief else 0
    lines = grid.aligned([head, *(body[:_MOST_ROWS] if left_out > 0 else body)])
    more = [f"and {left_out} more rows, which --verbose prints"] if left_out > 0 else []
    return [*lines, *more, *([f"({table.legend})"] if table.legend else [])]


def _packages(account: Account) -> list[str]:
    """List the pins of a grid's one cell, from which `repro` can go on."""
    if len(account.grid) > 1 or not (entry := account.by_id.get(account.grid[0].cell)):
        return []
    return grid.wrapped(f"It had {sentences.environment(entry)}") if entry.lock else []
