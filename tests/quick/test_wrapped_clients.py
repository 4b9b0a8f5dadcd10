"""A client made in a factory is shared, or refused with a reason, also when a tracer wraps its class."""

import pytest

from edit_examples import context_of
from tlslab.fixes.candidate import Candidate
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.rules import reuse

APP = """\
import contextlib
import {package}


@contextlib.asynccontextmanager
async def session():
    yield {called}()


async def fetch(url):
    async with session() as client:
        return client.get(url)
"""
ADAPTER = {"role": "pool", "base": "requests.HTTPAdapter", "classes": ["requests.adapters.HTTPAdapter"]}


def proposed(called: str, base: str, real: str, more: str = "") -> list[Candidate]:
    built = [{"role": "client", "base": base, "classes": [real]}, *[ADAPTER] * base.startswith("requests")]
    package = called.partition(".")[0]
    packages = {"httpx": "0.28.1", **({"requests": "2.32.3"} if package == "requests" else {})}
    example = {
        "result": {"verdict": "ok", "packages": packages},
        "findings": [{"kind": "connections", "at": ["client.get"]}],
        "made": [{"at": ["yield"], "callee": "tracer.wrapper", "count": 40, "built": built}],
    }
    text = APP.format(package=package, called=called) + more
    return list(reuse.propose(FaultyRun(context_of(example, {"app.py": text}))))


@pytest.mark.parametrize(
    ("called", "real"),
    [
        ("aiohttp.ClientSession", "aiohttp.client.ClientSession"),
        ("httpx.AsyncClient", "httpx.AsyncClient"),
        ("httpx.Client", "httpx.Client"),
        ("requests.Session", "requests.sessions.Session"),
    ],
)
def test_a_client_with_a_wrapped_constructor_gets_a_shared_pool(called: str, real: str) -> None:
    (candidate,) = proposed(called, called, real)
    assert candidate.changes, candidate.refused


def test_a_client_that_a_library_makes_is_refused_with_a_reason() -> None:
    (candidate,) = proposed("vendor.connect", "aiohttp.ClientSession", "aiohttp.client.ClientSession")
    assert "app.py:7 makes a client each time" in candidate.refused


@pytest.mark.parametrize("more", ['OPTIONS = {"verify": "ca.pem"}\n', "import httpx_ntlm\n"])
def test_nothing_is_said_of_requests_where_no_call_is_of_requests(more: str) -> None:
    (candidate,) = proposed("httpx.Client", "httpx.Client", "httpx.Client", more)
    assert candidate.name.endswith("the clients of httpx")
