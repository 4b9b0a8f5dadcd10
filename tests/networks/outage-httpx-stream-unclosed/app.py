import asyncio
import os

import httpx

URL = os.environ["TLSLAB_URL"] + "/get"


async def report_of(client, day):
    request = client.build_request("GET", URL, params={"day": day})
    try:
        response = await client.send(request, stream=True)
    except httpx.TimeoutException:
        return None
    if response.status_code != 200:
        return None
    return await response.aread()


async def main():
    async with httpx.AsyncClient(limits=httpx.Limits(max_connections=4), timeout=1) as client:
        for day in range(12):
            report = await report_of(client, day)
            print(f"day {day}: {'missing' if report is None else 'fetched'}")
            await asyncio.sleep(0.3)


asyncio.run(main())
