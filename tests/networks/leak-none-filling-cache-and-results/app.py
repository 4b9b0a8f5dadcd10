import os

import cachetools
import requests

BASE = os.environ["TLSLAB_URL"]

session = requests.Session()
results = []


@cachetools.cached(cachetools.TTLCache(maxsize=5000, ttl=600))
def download(number):
    return session.get(f"{BASE}/bytes/20000", params={"seed": number}, timeout=10).content


for number in range(150):
    answer = session.get(f"{BASE}/get", timeout=10)
    results.append((answer.json(), dict(answer.headers), len(download(number))))

print(sum(size for _, _, size in results), "bytes")
