import asyncio

from kiota_http.kiota_client_factory import KiotaClientFactory
from kiota_http.middleware.options import RetryHandlerOption


async def main():
    retry = RetryHandlerOption(delay=1, max_retries=1)
    client = KiotaClientFactory.create_with_default_middleware(options={retry.get_key(): retry})

    async def status(url):
        request = client.build_request("GET", url)
        request.options = {}
        return (await client.send(request)).status_code

    urls = ["https://busy.graph.example/me"] * 2 + ["https://calm.graph.example/me"] * 4
    print(await asyncio.gather(*map(status, urls)))


asyncio.run(main())
