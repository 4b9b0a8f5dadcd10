import os
import subprocess
import sys

import grequests
import requests

helper = subprocess.Popen([sys.executable, "-um", "http.server", "0", "--bind", "127.0.0.1"], stdout=subprocess.PIPE)
try:
    port = int(helper.stdout.readline().split()[5])
    requests.get("http://127.0.0.1:%d/" % port).raise_for_status()
    grequests.map(grequests.get(os.environ["TLSLAB_URL"] + "/delay/0.2") for _ in range(4))
finally:
    helper.terminate()
