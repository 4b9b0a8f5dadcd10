from gevent import monkey

monkey.patch_all()

import httpx

print("status", httpx.get("https://status.example/v1/summary").status_code)
