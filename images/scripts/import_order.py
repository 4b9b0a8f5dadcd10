"""Which class urllib3 takes for its SSLContext, by what ran first. `explain` runs this."""

import subprocess
import sys

from tlslab_probe import note

FIRST = (
    ("nothing", "pass"),
    ("patch_all()", "from gevent import monkey; monkey.patch_all()"),
    ("import grequests", "import grequests"),
)
SHOW = "from urllib3.util.ssl_ import SSLContext as C; print(C.__module__ + '.' + C.__name__)"

for name, code in FIRST:
    child = subprocess.Popen([sys.executable, "-c", code + "\n" + SHOW], stdout=subprocess.PIPE)
    output = child.communicate()[0].decode("utf-8", "replace").split()
    if child.returncode == 0:
        note(name, output[-1])
