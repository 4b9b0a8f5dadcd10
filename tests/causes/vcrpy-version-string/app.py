import os
import tempfile

import requests
import vcr

with vcr.use_cassette(os.path.join(tempfile.mkdtemp(), "rates.yaml")):
    print(requests.get(os.environ["TLSLAB_URL"] + "/get", timeout=10).status_code)
