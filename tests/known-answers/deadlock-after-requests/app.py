import os
import queue
import threading

import requests

results = queue.Queue()


def produce():
    results.put(requests.get(os.environ["TLSLAB_URL"] + "/get").status_code)


for _ in range(3):
    threading.Thread(target=produce).start()
print([results.get() for _ in range(4)])
