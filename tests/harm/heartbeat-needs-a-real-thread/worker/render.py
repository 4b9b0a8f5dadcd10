import hashlib
import time

from worker import settings
from worker.tracing import logged


class Renderer:
    @logged
    def render(self, scenes):
        frame, until = b"".join(scenes), time.monotonic() + settings.RENDER_SECONDS
        while time.monotonic() < until:
            frame = hashlib.sha256(frame).digest()
        return frame
