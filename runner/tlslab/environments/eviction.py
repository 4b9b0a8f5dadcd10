"""Keeps the cache within its size limit, by removing what has gone unused for longest."""

import contextlib
import json
import os
import re
import tempfile
import time
from pathlib import Path

from tlslab.base.cache import Cache, remove_tree
from tlslab.base.errors import UsageError
from tlslab.base.files import write_whole

DEFAULT_LIMIT = "10GB"

_SIZE = re.compile(r"(\d+(?:\.\d+)?) *([KMGT]?)(I?)B?")
_BUILT = (
    *("packages", "bytecode", "interpreters", "bases"),
    *("compilers", "databases", "conda-packages", "checkouts"),
)
"""Folders whose entries keep their size, so that each is measured once."""
_PLAIN = ("downloads", "resolved", "grid-runs")
_WHOLE = ("uv", "repodata")
"""Folders that only their tool can take apart."""
_UNTRIMMED = "untrimmed"
_SAVE_EVERY = 1.0


def size_limit() -> int:
    """Return the limit in bytes, from TLSLAB_CACHE_LIMIT."""
    text = os.environ.get("TLSLAB_CACHE_LIMIT", "").strip() or DEFAULT_LIMIT
    if not (found := _SIZE.fullmatch(text.upper())):
        raise UsageError(f"TLSLAB_CACHE_LIMIT is {text!r}, which is no size. Write it as 500MB or 20GB.")
    number, prefix, binary = found.groups()
    return int(float(number) * (1024 if binary else 1000) ** " KMGT".index(prefix or " "))


def note_growth(cache: Cache) -> None:
    """Mark a cache that may be over its limit. The mark stays until some run has trimmed it."""
    if cache.has_grown or "TLSLAB_CACHE_LIMIT" in os.environ:
        with contextlib.suppress(OSError):
            (cache.root / _UNTRIMMED).touch()


def evict(cache: Cache, spares_own: bool = False) -> None:
    """Shrink a marked cache to its limit. What other runs use is spared. It may be killed at any point."""
    limit, mark = size_limit(), cache.root / _UNTRIMMED
    with contextlib.suppress(OSError):  # a failure here must not undo a run
        if mark.exists():
            removed = _take_out_excess(cache, limit, spares_own)
            if not spares_own:  # else the cache may still be over its limit
                mark.unlink(missing_ok=True)
            if removed:
                remove_tree(removed)


def _take_out_excess(cache: Cache, limit: int, spares_own: bool) -> Path | None:
    """Move entries into a folder of this run's, which a later run deletes if this one does not."""
    sizes = _sizes(cache)
    excess = sum(sizes.values()) - limit
    if excess <= 0:
        return None
    # Not `scratch`, which refuses once the run is cancelled.
    removed = Path(tempfile.mkdtemp(dir=cache.folder("runs", cache.run_id)))
    with cache.in_use(spares_own) as used:
        for number, path in enumerate(sorted(sizes, key=_last_use)):
            if excess > 0 and path not in used and path.parent not in used:
                with contextlib.suppress(FileNotFoundError):  # another run has evicted it
                    path.rename(removed / str(number))
                    excess -= sizes[path]
    return removed


def _last_use(path: Path) -> float:
    with contextlib.suppress(OSError):
        return path.stat().st_mtime
    return 0


def _built_sizes(cache: Cache) -> dict[str, int]:
    """Measure the new entries. The record is saved on the way, since there may be no time for all."""
    record = cache.root / "sizes.json"
    known: dict[str, int] = {}
    with contextlib.suppress(OSError, ValueError, TypeError):
        known = dict(json.loads(record.read_text()))
    names = [f"{kind}/{path.name}" for kind in _BUILT for path in cache.root.glob(f"{kind}/*")]
    sizes = {name: known[name] for name in names if known.get(name)}
    new, saved = [name for name in names if name not in sizes], time.monotonic()
    for name in new:
        sizes[name] = _size(cache.root / name)
        if name == new[-1] or time.monotonic() - saved > _SAVE_EVERY:
            saved = time.monotonic()
            with contextlib.suppress(OSError):
                write_whole(record, json.dumps(sizes))
    return sizes


def _sizes(cache: Cache) -> dict[Path, int]:
    built = _built_sizes(cache)
    others = [path for kind in _PLAIN for path in cache.root.glob(f"{kind}/[!.]*")]
    others += [cache.root / name for name in _WHOLE if (cache.root / name).exists()]
    return {cache.root / name: size for name, size in built.items()} | {path: _size(path) for path in others}


def _size(root: Path) -> int:
    """Count a path's bytes on disk. A file with hard links counts in full for each."""
    paths = [os.path.join(top, name) for top, folders, files in os.walk(root) for name in folders + files]
    size = 0
    for path in (str(root), *paths):
        with contextlib.suppress(OSError):
            size += os.lstat(path).st_blocks * 512
    return size
