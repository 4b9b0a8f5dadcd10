import os

import requests


class OutOfStock(Exception):
    pass


reply = requests.get(os.environ["TLSLAB_URL"] + "/get", params={"left": 0})
if reply.json()["args"]["left"] == "0":
    raise OutOfStock("nothing left to sell")
