import os

import requests

session = requests.Session()
for status in (404, 429, 500, 503):
    assert session.get("%s/status/%d" % (os.environ["TLSLAB_URL"], status)).status_code == status
