import os

import requests
from gevent import monkey

monkey.patch_all()

import gevent


def fetch():
    for _ in range(5):
        try:
            return requests.get(os.environ["TLSLAB_URL"] + "/delay/0.2")
        except Exception as error:
            last = error
    raise last


gevent.joinall([gevent.spawn(fetch) for _ in range(3)], raise_error=True)
