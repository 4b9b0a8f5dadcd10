import asyncio
import os

import requests

background = []


async def refresh():
    reply = await asyncio.to_thread(requests.get, os.environ["TLSLAB_URL"] + "/get")
    return reply.json()["token"]


async def main():
    background.extend(asyncio.create_task(refresh()) for _ in range(2))
    await asyncio.wait(background)


asyncio.run(main())
