from gevent import monkey

monkey.patch_all()

import os

import gevent
import requests
from gevent.pool import Pool

URL = os.environ["TLSLAB_URL"] + "/get"

session = requests.Session()
session.mount("https://", requests.adapters.HTTPAdapter(pool_maxsize=4, pool_block=True))


def price_of(item):
    try:
        with gevent.Timeout(1):
            return session.get(URL, params={"item": item}).status_code
    except (gevent.Timeout, requests.RequestException):
        return None


for refresh in range(12):
    prices = Pool(4).map(price_of, range(8))
    print(prices.count(200))
    gevent.sleep(0.3)
