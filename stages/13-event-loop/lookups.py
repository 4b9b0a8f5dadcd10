"""`lookups.py blocking|thread|async-client`: COUNT coroutines at once, each with one request."""

import asyncio
import os
import sys

import httpx
import requests

from tlslab_probe import work

url = f"{os.environ['TLSLAB_URL']}/delay/{os.environ['TLSLAB_DELAY']}"
client = httpx.AsyncClient(timeout=None)


async def blocking() -> int:
    return requests.get(url).status_code


async def in_a_thread() -> int:
    return (await asyncio.to_thread(requests.get, url)).status_code


async def with_an_async_client() -> int:
    return int((await client.get(url)).status_code)


async def main() -> None:
    lookup = {"blocking": blocking, "thread": in_a_thread, "async-client": with_an_async_client}[sys.argv[1]]
    async with client:
        print(await asyncio.gather(*(lookup() for _ in range(int(os.environ["TLSLAB_COUNT"])))))


with work():
    asyncio.run(main())
