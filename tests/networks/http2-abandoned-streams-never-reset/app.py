import asyncio

import httpx


async def first_token(client):
    async with client.stream("POST", "https://llm.example/v1/chat", json={"prompt": "hello"}) as answer:
        async for line in answer.aiter_lines():
            return line


async def main():
    async with httpx.AsyncClient(http2=True, timeout=10) as client:
        for _ in range(120):
            await first_token(client)
    print("done")


asyncio.run(main())
