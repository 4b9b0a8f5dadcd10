"""The listed remedies, and which of them could apply to a fault."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from packaging.utils import canonicalize_name

from tlslab.base.data import STAGES
from tlslab.base.files import read_toml
from tlslab.spec.change import Change, CodeFirst, Pin, Removal
from tlslab.spec.stage import Remedy, StrictTable


class RemedyFile(StrictTable):
    format: Literal[1]
    remedy: list[Remedy]


@dataclass(frozen=True)
class Symptoms:
    faults: Collection[str]
    modules: Collection[str]
    packages: Collection[str]
    python: str
    error: str
    has_stale_name: bool = False


def known(own: Sequence[Remedy] = ()) -> list[Remedy]:
    """Return a stage's own remedies, and the lab's. Of two with one name, the stage's stands."""
    labs = read_toml(STAGES / "remedies.toml", RemedyFile).remedy
    return [*own, *(remedy for remedy in labs if remedy.name not in [mine.name for mine in own])]


def applicable(symptoms: Symptoms, own: Sequence[Remedy] = ()) -> list[Remedy]:
    """Return those that apply, the least invasive first: code, then a removal, then an install."""
    chosen = [remedy for remedy in known(own) if _applies(remedy, symptoms)]
    return sorted(chosen, key=lambda remedy: (bool(remedy.install), bool(remedy.remove)))


def _applies(remedy: Remedy, symptoms: Symptoms) -> bool:
    installed = set(map(canonicalize_name, symptoms.packages))
    minor = ".".join(symptoms.python.split(".")[:2])
    return (
        any(fault in symptoms.faults for fault in remedy.faults)
        and all(module in symptoms.modules for module in remedy.imported)
        and not any(module in symptoms.modules for module in remedy.not_imported)
        and all(canonicalize_name(name) in installed for name in [*remedy.installed, *remedy.remove])
        and (not remedy.pythons or minor in remedy.pythons)
        and (remedy.error_mentions or "") in symptoms.error
        and (symptoms.has_stale_name or not remedy.needs_stale_name)
    )


def changes_of(remedy: Remedy) -> tuple[Change, ...]:
    code = [CodeFirst(remedy.code, remedy.when)] if remedy.code else []
    return (*map(Removal, remedy.remove), *map(Pin, remedy.install), *code)
