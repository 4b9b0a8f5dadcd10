import os

import requests

reply = requests.get(os.environ["TLSLAB_URL"] + "/get")
print(reply.json()["orders"])
