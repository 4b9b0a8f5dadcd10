import asyncio
import os

import httpx

BASE = os.environ["TLSLAB_URL"]


async def main():
    limits = httpx.Limits(max_keepalive_connections=2, max_connections=4)
    async with httpx.AsyncClient(limits=limits, timeout=httpx.Timeout(5, pool=1)) as client:
        for _ in range(8):
            racers = [asyncio.ensure_future(client.get(BASE + path)) for path in ("/delay/0.2", "/delay/3")]
            done, pending = await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
            for task in pending:
                task.cancel()
            print(done.pop().result().status_code)


asyncio.run(main())
