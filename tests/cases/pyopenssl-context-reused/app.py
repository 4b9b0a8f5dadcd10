import os
import ssl
from concurrent.futures import ThreadPoolExecutor

import urllib3
import urllib3.contrib.pyopenssl
from urllib3.util.ssl_ import create_urllib3_context

urllib3.contrib.pyopenssl.inject_into_urllib3()

context = create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED)
context.load_verify_locations(os.environ["TLSLAB_CA"])
http = urllib3.PoolManager(ssl_context=context, maxsize=4)


def fetch(path):
    return http.request("GET", os.environ["TLSLAB_URL"] + path).status


print(fetch("/get"))
with ThreadPoolExecutor(4) as pool:
    print(list(pool.map(fetch, ["/delay/0.3"] * 4)))
