import os

import httpx

BASE = os.environ["TLSLAB_URL"]

client = httpx.Client(timeout=10)


def size_of(number):
    request = client.build_request("GET", f"{BASE}/bytes/20000")
    response = client.send(request, stream=True)
    if number % 5 == 0:
        return int(response.headers["content-length"])
    return len(response.read())


print(sum(size_of(number) for number in range(250)), "bytes")
