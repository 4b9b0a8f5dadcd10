import os
from concurrent.futures import ThreadPoolExecutor, as_completed

import requests

session = requests.Session()


def price(item):
    return session.get(os.environ["TLSLAB_URL"] + "/delay/0.3", params={item: 1}).json()["args"]["tea"]


with ThreadPoolExecutor(3) as pool:
    for future in as_completed([pool.submit(price, item) for item in ("tea", "rum", "gin")]):
        try:
            print(future.result())
        except KeyError:
            print("not sold here")
