import os

import urllib3

http = urllib3.PoolManager()
url = os.environ["TLSLAB_URL"] + "/get"
if hasattr(urllib3, "BaseHTTPResponse"):
    pages = [http.request("GET", url, fields={"page": page}).json() for page in range(4)]
    print(sum(page["total"] for page in pages))
else:
    print(http.request("GET", url).status)
