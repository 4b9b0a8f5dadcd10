import os

import urllib3

BASE = os.environ["TLSLAB_URL"]
http = urllib3.PoolManager(maxsize=2, block=True, cert_reqs="CERT_REQUIRED", ca_certs=os.environ["TLSLAB_CA"])

for path in ["/delay/3", "/delay/3", "/get"]:
    try:
        answer = http.request("GET", BASE + path, timeout=0.7, retries=False, preload_content=False)
        answer.read()
        print(answer.status)
    except urllib3.exceptions.TimeoutError:
        print("too slow")
