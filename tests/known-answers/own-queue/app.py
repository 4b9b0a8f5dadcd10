from gevent import monkey

monkey.patch_all()

import os

import gevent
import requests
from gevent.queue import Queue

jobs, session = Queue(), requests.Session()


def worker():
    for url, done in jobs:
        done.put(session.get(url).status_code)


def fetch():
    done = Queue()
    jobs.put((os.environ["TLSLAB_URL"] + "/delay/0.2", done))
    return done.get()


gevent.spawn(worker)
gevent.joinall([gevent.spawn(fetch) for _ in range(6)], raise_error=True)
