import requests

from stock import settings
from stock.tracing import logged


class Shelf:
    """The store has no compare-and-set. This service is its only writer, and runs as one worker."""

    @logged
    def take_one(self, sku):
        url = f"{settings.STORE_URL}/{sku}"
        left = requests.get(url, timeout=settings.TIMEOUT).json().get("left", settings.OPENING_STOCK)
        if left < 1:
            return False
        requests.put(url, json={"left": left - 1}, timeout=settings.TIMEOUT).raise_for_status()
        return True
