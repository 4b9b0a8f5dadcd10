import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import aiohttp

URL = os.environ["TLSLAB_URL"] + "/get"


async def fetch(session, item):
    async with session.get(URL, params={"item": item}) as answer:
        return (await answer.json())["args"]["item"]


def work(session, item):
    return asyncio.run(fetch(session, item))


async def main():
    loop = asyncio.get_running_loop()
    async with aiohttp.ClientSession(headers={"X-Team": "blue"}) as session:
        with ThreadPoolExecutor(2) as pool:
            print(await asyncio.gather(*(loop.run_in_executor(pool, work, session, n) for n in range(3))))


asyncio.run(main())
