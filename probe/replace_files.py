"""Replaces or deletes Python files in a sandbox's own site-packages. Python 2.6 and later.

    replace_files.py FOLDER SITE_PACKAGES

FOLDER has each new file at its path below site-packages. One that ends in .gone deletes the file.
"""

import os
import sys

GONE = ".gone"


def remove(folder, name):
    # type: (str, str) -> None
    """Unlink a module and its bytecode. A write in place would reach the cache, through a hard link."""
    stem = name[: -len("py")]
    paths = [os.path.join(folder, stem + suffix) for suffix in ("py", "pyc", "pyo")]
    cache = os.path.join(folder, "__pycache__")
    if os.path.isdir(cache):
        paths += [os.path.join(cache, entry) for entry in os.listdir(cache) if entry.startswith(stem)]
    for path in filter(os.path.lexists, paths):
        os.unlink(path)


def main(source, site_packages):
    # type: (str, str) -> None
    for parent, _, names in os.walk(source):
        folder = site_packages + parent[len(source) :]
        if not os.path.isdir(folder):
            os.makedirs(folder)
        for name in names:
            if name.endswith(GONE):
                remove(folder, name[: -len(GONE)])
                continue
            remove(folder, name)
            with open(os.path.join(parent, name), "rb") as new:
                with open(os.path.join(folder, name), "wb") as copy:
                    copy.write(new.read())


if __name__ == "__main__":
    main(*sys.argv[1:])
