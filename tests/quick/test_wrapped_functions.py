"""What the probe wraps looks the same to mocks and `inspect` as it does without the lab."""

import asyncio
import inspect
from unittest import mock

import pytest

from support import ROOT

PROBE = ROOT / "probe"


@pytest.fixture
def wrapped_class(monkeypatch):
    monkeypatch.syspath_prepend(PROBE)
    from tlslab_probe import hooks

    class Base:
        @staticmethod
        def static(a, b=2):
            return a, b

        @classmethod
        def of_class(cls, a):
            return cls.__name__, a

    class Kinds(Base):
        calls = mock.Mock()

        def generator(self, a):
            yield a

        async def coroutine(self, a):
            return a

        async def async_generator(self, a):
            yield a

        def keywords(self, /, **given):
            return given

    def around(original, args, kwargs):
        Kinds.calls(original.__name__)
        return original(*args, **kwargs)

    for name in 2 * ["static", "of_class", "generator", "coroutine", "async_generator", "keywords"]:
        hooks.wrap(Kinds, name, around)
    return Kinds


def test_each_kind_of_method_is_called_as_before_and_seen_once(wrapped_class):
    thing = type("Child", (wrapped_class,), {})()
    assert (thing.static(1), thing.of_class(1)) == ((1, 2), ("Child", 1))
    assert (list(thing.generator(1)), asyncio.run(thing.coroutine(1))) == ([1], 1)
    assert thing.keywords(self=1) == {"self": 1}
    assert thing.calls.call_count == 5


def test_each_kind_of_method_keeps_its_kind(wrapped_class):
    thing = wrapped_class()
    assert inspect.isgeneratorfunction(thing.generator) and inspect.iscoroutinefunction(thing.coroutine)
    assert inspect.isasyncgenfunction(thing.async_generator)
    assert [str(inspect.signature(each)) for each in (thing.static, thing.of_class)] == ["(a, b=2)", "(a)"]
    with mock.patch.object(wrapped_class, "coroutine", autospec=True, return_value=3):
        assert asyncio.run(thing.coroutine(1)) == 3
        with pytest.raises(TypeError):
            asyncio.run(thing.coroutine(1, 2))
