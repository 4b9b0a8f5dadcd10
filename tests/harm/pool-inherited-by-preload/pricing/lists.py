import requests

from pricing import settings
from pricing.tracing import logged


class PriceLists:
    @logged
    def fetch(self, region):
        return requests.get(f"{settings.PRICES_URL}/{region}", timeout=10).content

    def load_all(self):
        return {region: self.fetch(region) for region in settings.REGIONS}
