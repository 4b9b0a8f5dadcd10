import asyncio
import sys

import httpx

import settings

client = httpx.AsyncClient(base_url=settings.CRM_URL)


async def export(table):
    # Each table has its own deadline. The timer ends with the loop.
    asyncio.get_running_loop().call_later(settings.SECONDS_FOR_A_TABLE, sys.exit, f"{table} is stuck")
    answer = await client.get(f"/export/{table}")
    return answer.status_code


for name in settings.TABLES:
    print(name, asyncio.run(export(name)))
print("export finished")
