import ssl
import urllib.request

from mesh import settings
from mesh.tracing import logged


class Peers:
    @logged
    def is_up(self, number):
        context = ssl.create_default_context(cafile=settings.TRUST_BUNDLE)
        with urllib.request.urlopen(f"{settings.PEER_URL}/{number}", context=context, timeout=10) as answer:
            return answer.status == 200
