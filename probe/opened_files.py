"""Notes which files below a folder are used, by any process and from any language. Python 2.6 and later.

    opened_files.py FOLDER

It prints an empty line once it is watching, and an `opened` event when its input ends. If the kernel
cannot watch the whole folder, or drops a notice, it prints no event.
"""

import ctypes
import json
import os
import select
import struct
import sys

MYPY = False
if MYPY:
    from typing import Any, Iterator  # noqa: F401

IN_ACCESS, IN_CLOSE_WRITE, IN_CLOSE_NOWRITE, IN_CREATE = 0x1, 0x8, 0x10, 0x100
IN_Q_OVERFLOW = 0x4000
READ = IN_ACCESS | IN_CLOSE_NOWRITE
WRITTEN = IN_CLOSE_WRITE | IN_CREATE
NOTICE = struct.Struct("iIII")


def watch(top):
    # type: (bytes) -> tuple[int, dict[int, bytes]]
    """Return an inotify descriptor, and the folder that each of its watches stands for."""
    libc = ctypes.CDLL(None)
    descriptor = libc.inotify_init()
    paths = [parent for parent, _, _ in os.walk(top)]  # first, or this listing would count as a use
    numbers = [libc.inotify_add_watch(descriptor, path, READ | WRITTEN) for path in paths]
    if -1 in numbers:
        sys.exit(1)
    return descriptor, dict(zip(numbers, [path[len(top) + 1 :] for path in paths]))


def notices(descriptor):
    # type: (int) -> Iterator[tuple[int, int, bytes]]
    """Yield the watch, the kind and the name of each notice, until the input has ended and none is left."""
    while descriptor in select.select([descriptor, 0], [], [])[0]:
        data, position = os.read(descriptor, 65536), 0
        while position < len(data):
            number, kind, _, size = NOTICE.unpack_from(data, position)
            position += NOTICE.size + size
            yield number, kind, data[position - size : position].rstrip(b"\0")


def main():
    # type: () -> None
    folder = sys.argv[1]  # type: Any
    descriptor, folders = watch(folder if isinstance(folder, bytes) else os.fsencode(folder))
    os.write(1, b"\n")
    read, used = set(), set()
    for number, kind, name in notices(descriptor):
        if kind & IN_Q_OVERFLOW:
            sys.exit(1)
        if kind & (READ | WRITTEN):
            used.add(folders[number])
        if kind & READ and name:
            read.add(os.path.join(folders[number], name))
    # Latin-1 carries any name's bytes through JSON.
    files, places = [sorted(name.decode("latin-1") for name in names) for names in (read, used)]
    print(json.dumps({"kind": "opened", "files": files, "folders": places}))


if __name__ == "__main__":
    main()
