import asyncio
import os

import httpx

SLOW_BODY = os.environ["TLSLAB_URL"] + "/drip?delay=0&duration=3&numbytes=10"


async def main():
    async with httpx.AsyncClient(timeout=10) as client:
        try:
            answer = await asyncio.wait_for(client.get(SLOW_BODY), 1)
            print(answer.status_code)
        except asyncio.TimeoutError:
            print("too slow")


asyncio.run(main())
