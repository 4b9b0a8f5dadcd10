import os

import httpx

with httpx.Client() as client:
    print(client.get(os.environ["TLSLAB_URL"] + "/get").json()["url"])
