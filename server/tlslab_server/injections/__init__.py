"""The faults of `--inject`. Each kind is the module of its name, whose `INJECTION` is its class."""

import importlib
from collections.abc import Mapping
from typing import Any

from tlslab_server.injections.injection import Injection
from tlslab_server.ledger import Ledger


def made(settings: Mapping[str, Any] | None, ledger: Ledger) -> Injection:
    """Return the injection with this `kind`, `value` and `round`, or one that does nothing."""
    if not settings:
        return Injection(ledger)
    module = importlib.import_module(f"{__name__}.{settings['kind'].replace('-', '_')}")
    kind: type[Injection] = module.INJECTION
    injection = kind(ledger, settings["value"] or 0, settings.get("round") or {})
    injection.awaits_load = settings.get("awaits_load", False)
    return injection
