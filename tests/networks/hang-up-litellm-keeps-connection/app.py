import asyncio
import os

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"

import httpx
import litellm

litellm.telemetry = False
litellm.aclient_session = httpx.AsyncClient(limits=httpx.Limits(max_connections=2))


async def relay(prompt):
    stream = await litellm.acompletion(
        "openai/small", [{"role": "user", "content": prompt}], stream=True, timeout=3, max_retries=0,
        api_base="https://llm.example/v1", api_key="dummy",
    )
    async for chunk in stream:
        yield chunk


async def caller_that_hangs_up():
    events = relay("hello")
    await anext(events)
    await events.aclose()  # as a web framework does when its client has gone


async def main():
    for number in range(12):
        await caller_that_hangs_up()
        print("served", number, flush=True)


asyncio.run(main())
