"""Four requests at once through grequests, which patches the standard library as it is imported."""

import grequests

import os

import use_gevent_openssl

url = os.environ["TLSLAB_URL"] + "/delay/0.2"
grequests.map([grequests.get(url) for _ in range(4)])
