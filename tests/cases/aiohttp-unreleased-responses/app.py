import asyncio
import os

import aiohttp

URL = os.environ["TLSLAB_URL"] + "/bytes/2000000"


async def visit(session):
    response = await session.get(URL)
    print("Done", response.status)
    return response


async def main():
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=2)) as session:
        responses = await asyncio.gather(*(visit(session) for _ in range(8)))
    print([response.status for response in responses])


asyncio.run(main())
