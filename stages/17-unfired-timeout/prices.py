"""Asks three shops for a price, and gives each of them a minute."""

from gevent import monkey

import sys

monkey.patch_all(select="patch-select" in sys.argv)  # grequests leaves select out too

import os

import gevent
import requests
from urllib3.contrib import pyopenssl

if "stdlib-ssl" not in sys.argv:
    pyopenssl.inject_into_urllib3()


def price(shop: int) -> object:
    with gevent.Timeout(60, False):
        return requests.get(os.environ["TLSLAB_URL"] + "/get", params={"shop": shop})


jobs = gevent.joinall([gevent.spawn(price, shop) for shop in range(3)])
print("%d of 3 shops answered" % len([job for job in jobs if job.value]))
