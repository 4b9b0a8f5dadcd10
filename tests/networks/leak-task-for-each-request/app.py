import asyncio
import os

import httpx

URL = os.environ["TLSLAB_URL"] + "/get"


async def keep_lease():
    while True:
        await asyncio.sleep(60)


async def handle(client):
    asyncio.create_task(keep_lease())
    answer = await client.get(URL)
    return answer.status_code


async def worker(client):
    return [await handle(client) for _ in range(60)]


async def main():
    async with httpx.AsyncClient(timeout=30) as client:
        statuses = await asyncio.gather(*(worker(client) for _ in range(5)))
    print(sum(map(len, statuses)), "jobs done")


asyncio.run(main())
