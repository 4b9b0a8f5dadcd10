import fcntl
import os

import grequests

only_one = open("/tmp/nightly-sync.lock", "w")
fcntl.flock(only_one, fcntl.LOCK_EX | fcntl.LOCK_NB)
url = os.environ["TLSLAB_URL"] + "/delay/" + os.environ["TLSLAB_DELAY"]
grequests.map(grequests.get(url) for _ in range(4))
