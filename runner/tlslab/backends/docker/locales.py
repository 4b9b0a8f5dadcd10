"""Makes a small locale archive from glibc's full one, which takes 200 MB."""

import struct

_NAME_TABLE = struct.Struct("<8x I 4x I")
"""Of the header: where the table of names is, and how many entries it has."""
_LAST_TABLE = struct.Struct("<44x I 4x I")
_CHECKSUM_ENTRY = 20
_NAME = struct.Struct("<III")
"""A hash, where the name is, and where its record is. With no record, the locale does not exist."""
_PART = struct.Struct("<II")
"""Where one category's data is, and its length. A record is a count and then one of these for each."""
_CATEGORIES = 13
_CTYPE, _NUMERIC, _COLLATE = 0, 1, 3
_ALIGNMENT = 16


def utf8_locales(full: bytes) -> bytes:
    """Return an archive of every UTF-8 locale, each with the character classes and sort order of en_US.

    Those two are nearly all of the size. Dates, numbers and money are each locale's own.
    """
    last_table, last_entries = _LAST_TABLE.unpack_from(full)
    small = bytearray(full[: last_table + last_entries * _CHECKSUM_ENTRY])
    table, count = _NAME_TABLE.unpack_from(full)
    entries = {at: _NAME.unpack_from(full, at) for at in range(table, table + count * _NAME.size, _NAME.size)}
    english = next(record for _, name, record in entries.values() if full.startswith(b"en_US.utf8\0", name))

    def place(record: int, category: int) -> int:
        return record + 4 + category * _PART.size

    def data(record: int, category: int) -> bytes:
        start, length = _PART.unpack_from(full, place(record, category))
        return full[start : start + length]

    shared = {category: data(english, category) for category in (_CTYPE, _COLLATE)}
    starts: dict[bytes, int] = {}
    for at, (hashed, name, record) in entries.items():
        if not record or b"UTF-8\0" not in data(record, _NUMERIC):
            _NAME.pack_into(small, at, hashed, name, 0)
            continue
        for category in range(_CATEGORIES):
            content = shared.get(category) or data(record, category)
            if content not in starts:
                small += bytes(-len(small) % _ALIGNMENT)
                starts[content] = len(small)
                small += content
            _PART.pack_into(small, place(record, category), starts[content], len(content))
    return bytes(small)
