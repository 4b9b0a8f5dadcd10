"""Reasons why a cure is unsafe. Every module here is found without a list, and may define:

find  a pure function from a Cure to its cautions, a sentence each

They read what a change does, and not who proposed it, so they hold for a patch from anyone.
"""

import importlib
import pkgutil

from tlslab.fixes.cure import Cure


def of(cure: Cure) -> tuple[str, ...]:
    """Return every caution that the cure calls for, each once."""
    modules = (importlib.import_module(f"{__name__}.{one.name}") for one in pkgutil.iter_modules(__path__))
    finders = (module.find for module in modules if hasattr(module, "find"))
    return tuple(dict.fromkeys(text for find in finders for text in find(cure)))
