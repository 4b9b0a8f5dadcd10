"""Scripts that hang or time out under the probe, in the host's Python, and the cause that each gets."""

import pytest

from watched import Script, waits
from watched.on_host import Host, host_python, lab_server

LONG = [pytest.param(script, marks=pytest.mark.long) for script in waits.LONG]
ONE_LIMITER_EACH = Script(
    "a limiter for each call, beside a blocking one",
    """
    import anyio, asyncio, httpx
    async def route(client):
        client.get(URL)  # blocking
        await anyio.to_thread.run_sync(int, limiter=anyio.CapacityLimiter(1))
    async def main():
        with httpx.Client() as client:
            await asyncio.gather(*(route(client) for _ in range(6)))
    asyncio.run(main())
    """,
)


@pytest.fixture(scope="module")
def host(once):
    with lab_server() as server:
        yield Host(host_python(once), server)


@pytest.mark.parametrize("waiting", [*waits.SCRIPTS, *LONG], ids=lambda waiting: waiting.name)
def test_the_cause_says_what_was_awaited(host, waiting, tmp_path):
    waiting.check(host.result(waiting.script, tmp_path))


def test_a_limiter_for_each_call_is_no_queue(host, tmp_path):
    ONE_LIMITER_EACH.check(host.result(ONE_LIMITER_EACH, tmp_path))
