import os

import requests
from requests.adapters import HTTPAdapter
from urllib3.util.retry import Retry

session = requests.Session()
retry = Retry(total=3, backoff_factor=1, status_forcelist=[500, 502], method_whitelist=["GET", "POST"])
session.mount("https://", HTTPAdapter(max_retries=retry))
print(session.get(os.environ["TLSLAB_URL"] + "/get", timeout=10).status_code)
