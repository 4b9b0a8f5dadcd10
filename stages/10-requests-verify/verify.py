"""`verify.py threads|gevent true|false|file|directory [empty]`: COUNT requests at once, each on its own.

With `empty`, OpenSSL's default store holds no certificate.
"""

import sys

if sys.argv[1] == "gevent":
    import gevent.monkey

    gevent.monkey.patch_all()

import os
import shutil
import subprocess
import tempfile
import threading
import warnings

import certifi
import requests

from tlslab_probe import work


def hashed_directory() -> str:
    """OpenSSL opens only the file that a handshake needs, so one CA costs as much as a thousand."""
    folder = tempfile.mkdtemp()
    shutil.copy(os.environ["TLSLAB_CA"], folder)
    subprocess.run(["openssl", "rehash", folder], check=True)
    return folder


def get() -> None:
    requests.get(url, verify=verify).raise_for_status()


if sys.argv[3:] == ["empty"]:
    os.environ.update(SSL_CERT_FILE=os.devnull, SSL_CERT_DIR=tempfile.mkdtemp())

choices: dict[str, bool | str] = {"true": True, "false": False, "file": certifi.where()}
verify = hashed_directory() if sys.argv[2] == "directory" else choices[sys.argv[2]]
delay = os.environ.get("TLSLAB_DELAY")
url = os.environ["TLSLAB_URL"] + (f"/delay/{delay}" if delay else "/get")
warnings.filterwarnings("ignore", "Unverified HTTPS request")

with work():
    # Once gevent has patched threading, each of these is a greenlet.
    workers = [threading.Thread(target=get) for _ in range(int(os.environ["TLSLAB_COUNT"]))]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
