"""The end of a session: it does not wait past the budget, and the next session does what is left."""

import os
import threading
from types import SimpleNamespace

import pytest

from tlslab.base.cache import Cache
from tlslab.engine import clean_up
from tlslab.engine.session import Session
from tlslab.environments.eviction import note_growth
from tlslab.search.budget import Budget


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TLSLAB_CACHE", str(tmp_path))
    monkeypatch.setenv("TLSLAB_CACHE_LIMIT", "0")


def build(cache, name):
    return cache.built("packages", name, lambda folder: (folder / "file").write_bytes(os.urandom(1000)))


def test_with_no_budget_all_is_done():
    with Session("local") as session:
        built, scratch = build(session.cache, "a"), session.cache.scratch()
    assert not (built.exists() or scratch.exists() or any(session.cache.folder("runs").iterdir()))


def test_a_stuck_backend_is_not_waited_for_and_the_next_session_catches_up():
    cache = Cache().__enter__()
    built, scratch = build(cache, "a"), cache.scratch()
    builder = SimpleNamespace(cache=cache, close=threading.Event().wait)
    clean_up.clean_up(builder, clean_up.catch_up(cache), Budget(-60))
    assert scratch.exists()
    cache._alive.release()  # as the command's exit does
    with Session("local") as session:
        session.catching_up.result()
        assert not (built.exists() or scratch.exists())


def test_catching_up_spares_what_the_command_itself_uses():
    with Cache() as earlier:
        needed, other = build(earlier, "a"), build(earlier, "b")
        note_growth(earlier)
    with Cache() as cache:
        build(cache, "a")
        clean_up.catch_up(cache).result()
        assert needed.exists() and not other.exists()


def test_a_build_that_outlasts_the_session_is_not_published():
    with Cache() as cache, pytest.raises(KeyboardInterrupt):
        cache.built("packages", "late", lambda _: cache.cancellation.cancel())
    assert not any(cache.folder("packages").iterdir())


def test_what_catching_up_spared_is_trimmed_by_the_next_command():
    with Cache() as cache:
        built = build(cache, "a")
        note_growth(cache)
        clean_up.catch_up(cache).result()
        assert built.exists()
    with Cache() as cache:
        clean_up.catch_up(cache).result()
        assert not built.exists()
