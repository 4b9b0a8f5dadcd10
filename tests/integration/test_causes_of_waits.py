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
A_LARGE_HEAP = Script(
    "a timeout beside a large heap, which the probe searches",
    """
    import asyncio, gc, httpx
    gc.disable()
    ballast = [[] for _ in range(1_000_000)]
    async def beat():
        while True:
            await asyncio.sleep(0.01)
    async def main(client):
        task = asyncio.create_task(beat())
        async with client.stream("GET", os.environ["TLSLAB_URL"] + "/bytes/2000000"):
            await client.get(URL, timeout=httpx.Timeout(60, pool=0.2))
    asyncio.run(main(httpx.AsyncClient(limits=httpx.Limits(max_connections=1), timeout=None)))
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


def test_the_probes_work_at_a_timeout_is_not_blamed_on_the_script(host, tmp_path):
    result = host.result(A_LARGE_HEAP, tmp_path)
    assert result.error.startswith("httpx.PoolTimeout"), result.output
    assert not [
        found.text for found in result.findings if found.kind == "blocking" and "client.get" in found.text
    ]


def test_a_wrapped_method_takes_its_instance_by_keyword(host, tmp_path):
    script = Script("self=", "\nimport httpx\nhttpx.Response.close(self=httpx.Response(200))")
    assert host.result(script, tmp_path).exit_status == 0
