"""Ends a session's processes and tidies the cache, in the time that its budget leaves.

Each step may be cut off by the command's exit. Agents and the server then end by themselves, since their
input closes, and a janitor removes the containers. The next command deletes the folders and trims the cache.
"""

import contextlib
from concurrent.futures import Future, wait

from tlslab.base.cache import Cache
from tlslab.base.threads import in_background
from tlslab.engine.builder import Builder
from tlslab.environments.eviction import evict, note_growth
from tlslab.search.budget import Budget

_ALLOWANCE = 8.0
"""Seconds past a budget at which the clean-up stops, so that the command has exited within ten."""
_LEAST_WAIT = 0.3
_MOST_FOR_FILES = 3.0
_UNANNOUNCED = 5.0


def catch_up(cache: Cache) -> Future[None]:
    """Begin the clean-up that earlier commands left undone."""

    def tidy() -> None:
        with contextlib.suppress(OSError):
            cache.clear_dead_runs()
        evict(cache, spares_own=True)

    return in_background(tidy)


def clean_up(builder: Builder, catching_up: Future[None], budget: Budget | None) -> None:
    """Close the backends, then trim the cache and delete the scratch folders. With no budget, do it all."""
    cache = builder.cache
    note_growth(cache)
    closing = in_background(builder.close)

    def tidy() -> None:
        wait([closing, catching_up])
        note_growth(cache)  # again, since another command may have taken the mark away
        try:
            evict(cache)
        finally:
            cache.__exit__()

    tidying = in_background(tidy)
    if budget:
        allowed = budget.extended(_ALLOWANCE).at_most(_ALLOWANCE)
        wait([closing], max(_LEAST_WAIT, allowed.left))
        wait([tidying], max(_LEAST_WAIT, allowed.at_most(_MOST_FOR_FILES).left))
    elif wait([tidying], _UNANNOUNCED).not_done:
        builder.progress.say("cleaning up")
        wait([tidying])
    for step in filter(Future.done, [closing, tidying]):
        step.result()
