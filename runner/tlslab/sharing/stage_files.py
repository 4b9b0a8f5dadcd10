"""Copies the chosen files into a saved stage with their secrets masked, and lists what became of each."""

import os
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePath

from tlslab.base.masking import credentials, file_masks, secrets
from tlslab.reports.format import listed
from tlslab.spec import file_kinds
from tlslab.spec.shareable import NOT_OPENED, NOT_WATCHED, SECRET_KINDS, FileChoice

_MOST_LISTED = 200
_MOST_MISSED = 10


@dataclass
class Listing:
    copied: list[str] = field(default_factory=list)
    masked: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """Names, by the reason."""
    missed: list[str] = field(default_factory=list)
    """What the run read, and the stage lacks."""
    cautions: list[str] = field(default_factory=list)

    def lines(self, is_whole_folder: bool) -> list[str]:
        """List the files by their fate. With `is_whole_folder`, a first --with would replace the default."""
        groups = {"copied": self.copied, "copied with secrets masked as ****": self.masked}
        groups |= {f"left out ({why})": names for why, names in self.left_out.items()}
        lines = [f"  {fate}: {listed(names, _MOST_LISTED, ', ')}" for fate, names in groups.items() if names]
        if self.missed:
            missed = listed(self.missed, _MOST_MISSED, ", ")
            lines.append(f"warning: the run read {missed}, which the stage lacks, so its verdict may differ.")
        if self.left_out:
            secret = tuple(name for why in SECRET_KINDS for name in self.left_out.get(why, ()))
            file = next((name for name in self.missed if not name.startswith(secret)), "FILE")
            example = shlex.join(["--with", ".", "--with", file] if is_whole_folder else ["--with", file])
            lines.append(f"To save a file that was left out, name it: {example}")
        return [*lines, *self.cautions]


def copy_files(entries: Sequence[FileChoice], opened: Collection[str], draft: Path) -> Listing:
    listing = Listing()
    folders = [entry for entry in entries if os.path.isdir(entry.path)]
    for entry in entries:
        is_folder = os.path.isdir(entry.path)
        if objection := entry.objection or (None if is_folder else _copy(entry, draft / entry.name, listing)):
            listing.left_out.setdefault(objection, []).append(f"{entry.name}/" if is_folder else entry.name)
            listing.missed += _read_in(entry, opened)
    for why in {NOT_OPENED, NOT_WATCHED} & listing.left_out.keys():
        listing.left_out[why] = _by_folder(listing.left_out[why], draft)
    _make_folders(folders, opened, draft)
    return listing


def _read_in(entry: FileChoice, opened: Collection[str]) -> list[str]:
    """Return the files that the run read of an entry. Python can do without its compiled files."""
    if not os.path.isdir(entry.path):
        return [entry.name] if entry.name in opened and not entry.name.endswith(".pyc") else []
    inside = (name for name in opened if name.startswith(f"{entry.name}/") and not name.endswith(".pyc"))
    return sorted(name for name in inside if (entry.path / name.removeprefix(f"{entry.name}/")).is_file())


def _by_folder(names: Sequence[str], draft: Path) -> list[str]:
    """Name a folder in the place of its files, where the stage has none of it."""

    def outermost(name: str) -> str:
        absent = (folder for folder in reversed(PurePath(name).parents) if not (draft / folder).exists())
        return next((f"{folder}/" for folder in absent), name)

    counts = Counter(map(outermost, names))
    return list(dict.fromkeys(name if counts[outermost(name)] == 1 else outermost(name) for name in names))


def _make_folders(folders: Sequence[FileChoice], opened: Collection[str], draft: Path) -> None:
    """Make the folders that the run used or the code names, though they are empty. Code may expect them."""
    code = "".join(path.read_text("latin-1") for path in draft.rglob("*.py") if path.is_file())
    words = set(re.findall(r"""(?<=["'/])[\w.-]+(?=["'/])""", code))
    for folder in folders:
        is_named = folder.path.name in words and (draft / folder.name).parent.is_dir()
        if (folder.name in opened or is_named) and folder.path.name != "__pycache__":
            (draft / folder.name).mkdir(parents=True, exist_ok=True)


def _copy(entry: FileChoice, copy: Path, listing: Listing) -> str | None:
    """Copy a file, or return why it cannot be."""
    content = entry.path.read_bytes()
    is_binary = b"\0" in content[:8000] and content[:2] not in (b"\xff\xfe", b"\xfe\xff")
    if entry.lists_packages:
        secrets.remember_package_urls(content.replace(b"\0", b"").decode(errors="replace"))
    shared = secrets.redact_file(content, _mask_for(entry, is_binary))
    if is_binary and shared != content:
        return "it holds a secret, and is not text"
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(shared)
    shutil.copymode(entry.path, copy)
    (listing.copied if shared == content else listing.masked).append(entry.name)
    if entry.caution:
        listing.cautions.append(f"warning: {entry.name} was copied because you named it ({entry.caution}).")
    return None


def _mask_for(entry: FileChoice, is_binary: bool) -> Callable[[str], str]:
    if entry.caution or (is_binary and entry.is_named):
        return secrets.redact_given
    if is_binary:
        return lambda text: credentials.masked(text, [*credentials.in_text(text), *secrets.in_code(text)])
    if file_kinds.is_python(entry.path):
        return partial(file_masks.in_python, is_to_run=True)
    if file_kinds.is_configuration(entry.name) or not entry.path.suffix:
        return partial(file_masks.in_configuration, name=entry.name, is_to_run=True)
    return secrets.redact
