import requests

from notify import settings
from notify.tracing import logged


class Gateway:
    """Kannel's interface: each GET sends one text, and is billed. It has no key against duplicates."""

    def __init__(self):
        self.session = requests.Session()

    @logged
    def text(self, phone, message):
        query = {**settings.ACCOUNT, "to": phone, "text": message}
        self.session.get(settings.SENDSMS_URL, params=query, timeout=10).raise_for_status()
