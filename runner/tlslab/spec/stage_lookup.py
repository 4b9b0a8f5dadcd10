"""Finding stages by number, name or folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tlslab.base.data import STAGES
from tlslab.base.errors import UsageError
from tlslab.base.progress import say
from tlslab.spec.stage import Stage


def _folders() -> list[Path]:
    """List the stages by number. Nothing is parsed, so that a broken one does not stop the others."""
    folders = [path.parent for path in STAGES.glob("*/stage.toml")]
    return sorted(folders, key=lambda folder: (len(folder.name.partition("-")[0]), folder.name))


def all_stages(is_untrusted: bool = False) -> list[Stage]:
    return [Stage.load(folder, is_untrusted) for folder in _folders()]


def find(word: str, is_untrusted: bool = False) -> Stage:
    path = Path(word)
    for folder in _folders():
        if word in (folder.name, *folder.name.split("-", 1)):
            if (path / "stage.toml").exists() and not path.samefile(folder):
                say(f"note: {word} is the lab's own {folder.name}. For the folder here, write ./{word}")
            return Stage.load(folder, is_untrusted)
    if path.name == "stage.toml" or path.is_dir():
        return Stage.load(path.parent if path.name == "stage.toml" else path, is_untrusted)
    names = ", ".join(folder.name for folder in _folders())
    raise UsageError(f"unknown stage {word!r}. Give a folder, or the number or name of one of: {names}")


def select(words: Sequence[str], is_untrusted: bool = False) -> list[Stage]:
    """Return the stages named, each once. With none named, those of the matrix."""
    if not words:
        return [replace(stage, is_untrusted=is_untrusted) for stage in all_stages() if stage.data.matrix]
    named = (all_stages(is_untrusted) if word == "all" else [find(word, is_untrusted)] for word in words)
    stages = list({stage.folder: stage for found in named for stage in found}.values())
    if len({stage.name for stage in stages}) < len(stages):
        raise UsageError("two of these stages have one name, so their cells would too. Rename a folder.")
    return stages
