import logging
import os

import requests

session = requests.Session()
for job in range(3):
    try:
        print(session.get(os.environ["TLSLAB_URL"] + "/get").json()["result"])
    except Exception:
        logging.exception("job %d failed", job)
