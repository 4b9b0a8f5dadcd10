import os
import time

import requests

URL = os.environ["TLSLAB_URL"] + "/get"

session = requests.Session()
session.mount("https://", requests.adapters.HTTPAdapter(pool_maxsize=4, pool_block=True))


def report_of(day):
    try:
        response = session.get(URL, params={"day": day}, stream=True, timeout=2)
    except requests.RequestException:
        return None
    if response.status_code != 200:
        return None
    return response.json()


for day in range(12):
    print(f"day {day}: {'missing' if report_of(day) is None else 'fetched'}")
    time.sleep(0.3)
