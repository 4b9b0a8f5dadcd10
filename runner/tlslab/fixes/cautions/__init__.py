"""Reasons why a cure is unsafe. Every module here is found without a list, and may define:

find  a pure function from a Cure to its cautions, a sentence each

They read what a change does, and not who proposed it, so they hold for a patch from anyone.
"""

import importlib
import pkgutil
from types import ModuleType

from tlslab.fixes.cure import Cure


def of(cure: Cure) -> tuple[str, ...]:
    """Return every caution that the cure calls for, each once."""
    modules = (importlib.import_module(f"{__name__}.{one.name}") for one in pkgutil.iter_modules(__path__))
    kinds = (module for module in modules if hasattr(module, "find"))
    return tuple(dict.fromkeys(text for kind in kinds for text in _found_by(kind, cure)))


def _found_by(kind: ModuleType, cure: Cure) -> list[str]:
    """Run one check. Source that it cannot follow must neither end the diagnosis nor pass as safe."""
    try:
        return list(kind.find(cure))
    except Exception as error:
        name = kind.__name__.rpartition(".")[2].replace("_", " ")
        return [f"The lab's check for {name} failed on this code, with {type(error).__name__}"]
