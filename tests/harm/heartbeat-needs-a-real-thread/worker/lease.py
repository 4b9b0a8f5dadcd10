from threading import Thread
from time import sleep

from worker import settings


class Lease:
    """The scheduler gives our job to another worker if the beats stop."""

    def __init__(self):
        self.beats = 0
        Thread(target=self.beat, daemon=True).start()

    def beat(self):
        while True:
            self.beats += 1
            sleep(settings.BEAT_SECONDS)


lease = Lease()
