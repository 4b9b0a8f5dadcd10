"""Twenty-four requests, each through a client of its own, as a handler that calls `requests.get` does."""

import grequests

import os

import use_gevent_openssl
from tlslab_probe import work

url = os.environ["TLSLAB_URL"] + "/get"
with work():
    for _ in range(24):
        grequests.map([grequests.get(url)])
