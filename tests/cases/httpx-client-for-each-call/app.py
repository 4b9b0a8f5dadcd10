import asyncio
import os

import httpx


class Inventory:
    def __init__(self, base_url):
        self.base_url = base_url

    async def stock(self, item):
        async with httpx.AsyncClient(base_url=self.base_url, timeout=30) as client:
            reply = await client.get("/get", params={"item": item})
            return reply.json()["args"]


async def main():
    inventory = Inventory(os.environ["TLSLAB_URL"])
    print(len(await asyncio.gather(*(inventory.stock(item) for item in range(40)))))


asyncio.run(main())
