import asyncio
import os

import httpx


async def main():
    async with httpx.AsyncClient(base_url=os.environ["TLSLAB_URL"]) as client:
        replies = await asyncio.gather(*(client.get("/delay/0.3") for _ in range(4)))
    print([reply.status_code for reply in replies])


asyncio.run(main())
