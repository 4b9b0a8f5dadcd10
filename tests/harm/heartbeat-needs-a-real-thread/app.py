from worker.lease import lease  # first: its thread must be a real one, to beat while we compute

import requests
from gevent import monkey

monkey.patch_all()

import gevent

from worker import settings
from worker.render import Renderer


def download(number):
    return requests.get(f"{settings.SCENES_URL}/{number}", timeout=10).content


jobs = [gevent.spawn(download, number) for number in range(3)]
scenes = [job.get() for job in jobs]
before = lease.beats
Renderer().render(scenes)
print("lease kept" if lease.beats > before else "lease lost")
