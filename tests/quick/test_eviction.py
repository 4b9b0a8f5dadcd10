import os

import pytest

from tlslab.base.cache import Cache
from tlslab.base.errors import UsageError
from tlslab.environments.eviction import evict, note_growth, size_limit

MB = 1_000_000


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TLSLAB_CACHE", str(tmp_path))
    monkeypatch.setenv("TLSLAB_CACHE_LIMIT", "2.5MB")


def build(cache, name):
    return cache.built("packages", name, lambda folder: (folder / "file").write_bytes(os.urandom(MB)))


def fill(*names):
    with Cache() as cache:
        for age, name in enumerate(names):
            os.utime(build(cache, name), (age, age))


def trim(cache):
    note_growth(cache)
    evict(cache)


def kept(cache):
    return sorted(path.name for path in cache.folder("packages").iterdir())


def test_what_went_unused_for_longest_goes_until_the_limit_is_met():
    fill("a", "b", "c", "d")
    with Cache() as cache:
        build(cache, "a")
        for _ in range(2):
            trim(cache)
            assert kept(cache) == ["a", "d"]


def test_what_another_run_uses_stays_until_that_run_ends(monkeypatch):
    fill("a", "b")
    monkeypatch.setenv("TLSLAB_CACHE_LIMIT", "0")
    with Cache() as cache:
        with Cache() as other:
            build(other, "a")
            unpacked = other.for_tool("conda-packages") / "python"
            unpacked.write_text("being linked")
            trim(cache)
            assert kept(cache) == ["a"] and unpacked.exists()
        trim(cache)
        assert kept(cache) == [] and not unpacked.exists()


@pytest.mark.parametrize(("text", "size"), [("", 10**10), ("500mb", 500 * MB), ("2 GiB", 2**31), ("7", 7)])
def test_the_limit_is_read_with_its_unit(monkeypatch, text, size):
    monkeypatch.setenv("TLSLAB_CACHE_LIMIT", text)
    assert size_limit() == size


@pytest.mark.parametrize("text", ["much", "-1GB", "1,5GB"])
def test_a_limit_that_is_no_size_is_refused(monkeypatch, text):
    monkeypatch.setenv("TLSLAB_CACHE_LIMIT", text)
    with pytest.raises(UsageError, match="TLSLAB_CACHE_LIMIT"):
        size_limit()
