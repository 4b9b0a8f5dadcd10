"""Carries the files that a set-up left from its sandbox to those of the runs. Python 2.6 and later.

    left_files.py list PLAN      before the set-up
    left_files.py pack PLAN      after it: writes the archive, unless nothing has changed
    left_files.py unpack PLAN    in a run's sandbox

PLAN is a file of JSON, with the `archive`, the `folders` to list, the `ignored` paths, further `changed`
paths, and `places`: a name for each folder whose path differs from one sandbox to the next.
"""

import json
import marshal
import os
import shutil
import stat
import sys
import tarfile

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

_GONE = tarfile.FIFOTYPE  # no real one is packed
_FOLDER = (stat.S_IFDIR,)


def _native(value):
    # type: (Any) -> Any
    if isinstance(value, list):
        return [_native(each) for each in value]
    return value if isinstance(value, str) else value.encode("utf-8")


def _is_within(path, folder):
    # type: (str, str) -> bool
    return (path + "/").startswith(folder.rstrip("/") + "/")


def _state_of(path):
    # type: (str) -> Any
    try:
        status = os.lstat(path)
    except OSError:
        return None
    if stat.S_ISDIR(status.st_mode):
        return _FOLDER
    is_file = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
    return (status.st_mode, status.st_size, status.st_mtime, status.st_ctime) if is_file else None


def _listing(plan):
    # type: (Any) -> dict[str, Any]
    found = {}
    for top in plan["folders"]:
        for parent, folders, files in os.walk(os.path.realpath(top)):
            folders[:] = [name for name in folders if os.path.join(parent, name) not in plan["ignored"]]
            for path in [os.path.join(parent, name) for name in folders + files]:
                found[path] = _state_of(path)
    return found


def _name_of(path, plan):
    # type: (str, Any) -> str
    name, folder = next(place for place in plan["places"] if _is_within(path, place[1]))
    return str(name + path[len(folder.rstrip("/")) :])


def pack(plan):
    # type: (Any) -> None
    with open(plan["archive"] + ".list", "rb") as file:
        before = marshal.load(file)
    after = _listing(plan)
    paths = set(path for path in set(before) | set(after) if before.get(path) != after.get(path))
    paths = set(
        path
        for path in paths.union(plan["changed"])
        if not any(_is_within(path, each) for each in plan["ignored"])
    )
    if not paths:
        return
    archive = tarfile.open(plan["archive"], "w")
    for path in sorted(paths):
        if _state_of(path):
            archive.add(path, _name_of(path, plan), recursive=False)
        else:
            member = tarfile.TarInfo(_name_of(path, plan))
            member.type = _GONE
            archive.addfile(member)
    archive.close()


def _remove(path):
    # type: (str) -> None
    if _state_of(path) == _FOLDER:
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def _put(archive, member, path, plan):
    # type: (Any, Any, str, Any) -> None
    if member.isdir() and os.path.isdir(path):
        return
    if not (member.isfile() and os.path.ismount(path)):
        _remove(path)
    if member.type != _GONE and not os.path.isdir(os.path.dirname(path)):
        os.makedirs(os.path.dirname(path))
    if member.isdir():
        os.mkdir(path)
    elif member.issym():
        os.symlink(member.linkname, path)
    elif member.type != _GONE:
        with open(path, "wb") as file:
            shutil.copyfileobj(archive.extractfile(member), file)
        os.chmod(path, member.mode)
        os.utime(path, (member.mtime, member.mtime))


def unpack(plan):
    # type: (Any) -> None
    """Lay the archive out, less the ignored paths and the places that this sandbox does not have."""
    places, archive = dict(plan["places"]), tarfile.open(plan["archive"])
    for member in archive.getmembers():
        place, _, rest = member.name.partition("/")
        path = place in places and os.path.join(places[place], rest)
        if path and not any(_is_within(path, each) for each in plan["ignored"]):
            _put(archive, member, path, plan)
    os.unlink(plan["archive"])


def main():
    # type: () -> None
    step = sys.argv[1]
    with open(sys.argv[2]) as file:
        plan = dict((key, _native(value)) for key, value in json.load(file).items())
    plan["places"] = [(name, os.path.realpath(folder)) for name, folder in plan["places"]]
    plan["ignored"] = [os.path.realpath(path) for path in plan["ignored"]]
    if step == "list":
        with open(plan["archive"] + ".list", "wb") as listing:
            marshal.dump(_listing(plan), listing)
    else:
        (pack if step == "pack" else unpack)(plan)


if __name__ == "__main__":
    main()
