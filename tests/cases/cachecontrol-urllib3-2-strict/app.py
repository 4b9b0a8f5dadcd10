import os

import requests
from cachecontrol import CacheControl
from cachecontrol.heuristics import ExpiresAfter

session = CacheControl(requests.Session(), heuristic=ExpiresAfter(hours=1))
for name in ("flask", "click", "flask"):
    reply = session.get(os.environ["TLSLAB_URL"] + "/get", params={"project": name})
    print(name, reply.status_code, reply.from_cache)
