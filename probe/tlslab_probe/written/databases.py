"""Reads a SQLite database as one line for each row, so that the order of the insertions does not show."""

from __future__ import unicode_literals

import os

from tlslab_probe.written.lines import MOST_TEXT, decoded, digest, summary

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

MOST_ROWS = 10000
"""Rows that are read of one database, from its smallest tables. Those of the others are only counted."""
_LONGEST_VALUE = 2000
_HEADER = b"SQLite format 3\0"


def _is_database(path):
    # type: (bytes) -> bool
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return file.read(len(_HEADER)) == _HEADER
    except EnvironmentError:
        return False


def main_file(path):
    # type: (bytes) -> bytes | None
    """Return the database for a log that holds changes to it, None for its other side files, or the path."""
    database, _, ending = path.rpartition(b"-")
    if ending not in (b"wal", b"shm", b"journal") or not _is_database(database):
        return path
    return database if ending == b"wal" and os.path.isfile(path) and os.path.getsize(path) else None


def text_of(path):
    # type: (bytes) -> str | None
    """Return a database's rows, or None if it is none that this Python can read.

    Opening it may write to it, so it has to be a throwaway copy.
    """
    if not _is_database(path):
        return None
    try:
        import sqlite3

        connection = sqlite3.connect(getattr(os, "fsdecode", bytes)(path), timeout=0)
        try:
            connection.text_factory = decoded
            return _dump(_tables(connection))
        finally:
            connection.close()
    except Exception:
        return None


def _shown(value):
    # type: (Any) -> str
    if value is None or isinstance(value, float):
        return "NULL" if value is None else repr(value)
    if type(value).__name__ in ("bytes", "buffer"):
        return "[%d bytes, digest %s]" % (len(value), digest(bytes(value)))
    text = "%s" % value
    if len(text) > _LONGEST_VALUE:
        return summary(text).replace("\n", "")
    return "'%s'" % text.replace("\n", "\\n").replace("\r", "\\r") if text == value else text


class _Table(object):
    def __init__(self, connection, name):
        # type: (Any, str) -> None
        self.name = name
        self._connection = connection
        self.count = self._ask("SELECT count(*) FROM %s").fetchone()[0]  # type: int
        self.rows = []  # type: list[list[tuple[str, str]]]
        self.by_id = {}  # type: dict[str, list[tuple[str, str]]]
        """The rows whose ids SQLite may have chosen, and which are therefore shown without them."""
        keys = self._ask("PRAGMA foreign_key_list(%s)").fetchall()
        self.parents = dict((key[3], key[2].lower()) for key in keys)  # type: dict[str, str]
        self._id = self._id_column()
        self._referred = dict((key[3], key[4]) for key in keys)

    def _ask(self, statement):
        # type: (str) -> Any
        return self._connection.execute(statement % ('"%s"' % self.name.replace('"', '""')))

    def _id_column(self):
        # type: () -> str | None
        """Return the column that is another name for the row id, unless it is all that the table has."""
        columns = self._ask("PRAGMA table_info(%s)").fetchall()
        keys = [column for column in columns if column[5]]
        is_row_id = len(keys) == 1 < len(columns) and keys[0][2].lower() == "integer"
        return keys[0][1] if is_row_id and keys[0][1] not in self.parents else None

    def read(self):
        # type: () -> None
        cursor = self._ask("SELECT * FROM %s")
        names = [decoded(each[0]) if isinstance(each[0], bytes) else each[0] for each in cursor.description]
        self.rows = [list(zip(names, map(_shown, row))) for row in cursor]
        ids = [value for row in self.rows for name, value in row if name == self._id]
        numbers = sorted(int(value) for value in ids if value.isdigit())
        # SQLite gives a new row the highest id so far, plus one.
        if len(numbers) > 1 and numbers[-1] == numbers[-2] + 1:
            self.rows = [[field for field in row if field[0] != self._id] for row in self.rows]
            self.by_id = dict(zip(ids, self.rows))

    def lines(self, tables):
        # type: (dict[str, _Table]) -> str
        """Return the rows, with each reference to an id that is left out replaced by that row's values."""

        def resolved(column, value):
            # type: (str, str) -> str
            parent = tables.get(self.parents.get(column, ""))
            if not (parent and value in parent.by_id and self._referred[column] in (None, parent._id)):
                return value
            return "(%s)" % ", ".join(
                text for name, text in parent.by_id[value] if name not in parent.parents
            )

        rows = [", ".join("%s=%s" % (name, resolved(name, text)) for name, text in row) for row in self.rows]
        return "".join("%s: %s\n" % (self.name, row) for row in sorted(rows))


def _tables(connection):
    # type: (Any) -> list[_Table]
    """Return the tables, the smallest first, without SQLite's own and those that back a virtual one."""
    listed = connection.execute("SELECT name, rootpage FROM sqlite_master WHERE type = 'table'").fetchall()
    internal = tuple(["sqlite_"] + [name + "_" for name, page in listed if not page])
    tables = []
    for name, _ in listed:
        try:
            tables += [] if name.startswith(internal) else [_Table(connection, name)]
        except connection.OperationalError:
            pass  # it needs an extension
    return sorted(tables, key=lambda table: (table.count, table.name))


def _dump(tables):
    # type: (list[_Table]) -> str
    rows_left = MOST_ROWS
    for table in tables:
        rows_left -= table.count
        if rows_left >= 0:
            table.read()
    by_name = dict((table.name.lower(), table) for table in tables)
    parts, room = [], MOST_TEXT - sum(2 * len(table.name) + 100 for table in tables)
    for table in tables:
        text = table.lines(by_name)
        if text and len(text) > room:
            text = "%s: %s\n" % (table.name, summary(text).splitlines()[-1])
        else:
            room -= len(text)
        parts.append("[table %s: %d rows]\n%s" % (table.name, table.count, text))
    return "".join(sorted(parts))
